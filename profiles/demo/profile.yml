# `trt run --profile demo` needs no key. The model is a script; the tools, the sandbox and the log are real.
bundles: [terret]
