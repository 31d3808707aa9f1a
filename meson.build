project('gst-plugin-cuda', version: '0.1.0', license: 'MPL-2.0 AND Apache-2.0', meson_version: '>= 1.0')

cargo = find_program('cargo')
target = meson.current_build_dir() / 'target'

# Cargo knows what is out of date, so it is always asked.
custom_target(
  'libgstrscuda.so',
  output: 'libgstrscuda.so',
  command: [
    'sh', '-c', '"$1" build --release --locked --manifest-path "$2" --target-dir "$3" && cp -p "$3/release/libgstrscuda.so" "$4"',
    'sh', cargo, files('Cargo.toml'), target, '@OUTPUT@',
  ],
  build_always_stale: true,
  console: true,
  install: true,
  install_dir: get_option('libdir') / 'gstreamer-1.0',
)

# The plugin is also the library of the C interface, so that a process holds one copy of it.
install_headers('bindings/c/gstrscuda.h', 'bindings/c/gstrscuda-external.h', 'bindings/c/gstrscuda-kernel.h', subdir: 'gstrscuda')
configure_file(
  input: 'packaging/gstrscuda.pc.in',
  output: 'gstrscuda.pc',
  configuration: {
    'prefix': get_option('prefix'),
    'includedir': '${prefix}' / get_option('includedir'),
    'plugindir': '${prefix}' / get_option('libdir') / 'gstreamer-1.0',
    'version': meson.project_version(),
  },
  install_dir: get_option('libdir') / 'pkgconfig',
)
