fn main() -> std::process::ExitCode {
    mergegate::run()
}
