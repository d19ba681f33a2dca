project(
  'sapwood',
  'c',
  'cython',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'c_std=c11'],
)

fs = import('fs')
py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')

# A fused multiply-add changes the last bits from one CPU to another, which can flip a tie.
add_project_arguments(
  cc.get_supported_arguments('-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math'),
  language: 'c',
)

checked = get_option('bounds_checks') ? 'True' : 'False'
add_project_arguments(
  '--include-dir', meson.current_source_dir() / 'src',
  '-X', 'boundscheck=' + checked + ',initializedcheck=' + checked,
  '-X', 'wraparound=False,cdivision=True,auto_pickle=False',
  language: 'cython',
)

kernels = [
  '_data/column_kernels',
  '_data/table',
  '_model/model_kernels',
  '_pruning/error_based/pruner',
  '_pruning/linear_leaves/node_models',
  '_pruning/pruning_kernels',
  '_pruning/rule_induction/rule_kernels',
  '_training/candidates',
  '_training/grower',
  '_training/histogram',
  '_training/policies/split_policies',
  '_training/scratch',
  '_training/simd/dispatch',
  '_training/sorted_index',
  '_training/splitting/search',
  '_training/target_data',
]

# One module is built for AVX-512, and imported only on a CPU that has it. One list sets both the
# compiler's flags and the run-time check, so the module uses no feature that is not checked.
simd_features = [
  'sse3', 'ssse3', 'sse4.1', 'sse4.2', 'popcnt', 'avx', 'avx2', 'fma', 'bmi', 'bmi2', 'avx512f',
  'avx512bw', 'avx512cd', 'avx512dq', 'avx512vl', 'avx512vpopcntdq', 'avx512vbmi2',
]
simd_flags = []
simd_checks = []
foreach feature : simd_features
  simd_flags += '-m' + feature
  simd_checks += '__builtin_cpu_supports("@0@")'.format(feature)
endforeach

own_flags = {}
if host_machine.cpu_family() == 'x86_64' and cc.has_multi_arguments(simd_flags)
  kernels += '_training/simd/avx512'
  own_flags = {
    '_training/simd/avx512': simd_flags + [
      '-fno-tree-slp-vectorize',
      '-mprefer-vector-width=512',
      # Vectors stay in registers only if the loops are inlined whole.
      '-DCYTHON_INLINE=inline __attribute__((always_inline))',
    ],
    '_training/simd/dispatch': ['-DSAPWOOD_CPU_HAS_SIMD=(' + '&&'.join(simd_checks) + ')'],
  }
endif

# The code for memoryviews is compiled once, into `_cyutility`, instead of into every module.
utility_source = custom_target(
  output: '_cyutility.c',
  command: [meson.get_compiler('cython').cmd_array(), '-3', '--generate-shared=@OUTPUT@'],
)
py.extension_module('_cyutility', utility_source, subdir: 'sapwood', install: true)

foreach kernel : kernels
  py.extension_module(
    fs.name(kernel),
    'src/sapwood' / kernel + '.pyx',
    cython_args: ['--shared=sapwood._cyutility'],
    include_directories: 'src/sapwood/_training/simd',
    c_args: own_flags.get(kernel, []),
    subdir: 'sapwood' / fs.parent(kernel),
    install: true,
  )
endforeach

install_subdir('src/sapwood', install_dir: py.get_install_dir())
