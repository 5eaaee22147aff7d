//! The stock `trt`.

fn main() -> std::process::ExitCode {
    terret::main()
}
