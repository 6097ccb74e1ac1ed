cython = find_program('cython', version: '>=3.3')
cythonize = [
  cython, '-3', '@INPUT@', '-o', '@OUTPUT@',
  '--depfile',
  '-I', meson.project_source_root() / 'src',
  '-X', 'boundscheck=' + get_option('checked').to_string('True', 'False'),
  '-X', 'wraparound=False,initializedcheck=False,cdivision=True',
  '-X', 'auto_pickle=False',
]

c_args = [
  # Only an explicit fma() fuses, so exact distances agree on every vector path.
  '-ffp-contract=off',
  '-fno-math-errno',
  # Tiles are specialised by inlining them with constant shapes.
  '-DCYTHON_INLINE=inline __attribute__((always_inline))',
]

isa_flags = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx512 = ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mfma']
  isa_flags += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': avx512,
    'avx512vnni': avx512 + '-mavx512vnni',
  }
endif

modules = {}
foreach name : ['cpu', 'exact', 'pool', 'voting', 'working_set']
  modules += {name: [name + '.pyx', []]}
endforeach
foreach isa, flags : isa_flags
  foreach bits : ['32', '64']
    modules += {f'core_@isa@_float@bits@': ['core.pyx', flags + f'-DREAL_BITS=@bits@']}
  endforeach
endforeach

foreach name, recipe : modules
  py.extension_module(
    name,
    custom_target(
      input: recipe[0],
      output: name + '.c',
      depfile: name + '.c.dep',
      command: cythonize + ['--module-name', 'fastpr._native.' + name],
    ),
    c_args: c_args + recipe[1],
    dependencies: dependency('threads'),
    install: true,
    subdir: 'fastpr/_native',
  )
endforeach

py.install_sources('__init__.py', subdir: 'fastpr/_native')
