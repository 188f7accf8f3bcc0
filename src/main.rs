fn main() -> std::process::ExitCode {
    concbench::main()
}
