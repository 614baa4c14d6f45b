fn main() -> std::process::ExitCode {
    postroom::main()
}
