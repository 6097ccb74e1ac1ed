project(
  'fastpr',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)

install_subdir(
  'src/fastpr',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: [
    '_native',
    '__pycache__',
    '_engine/__pycache__',
    '_solver/__pycache__',
    'discriminant/__pycache__',
    'neighbors/__pycache__',
    'selective/__pycache__',
  ],
)
subdir('src/fastpr/_native')
