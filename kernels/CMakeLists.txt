tensorc_layer(tensorc_kernels USES tensorc_ir)
