fn main() -> std::process::ExitCode {
    rapidhmm_cli::run(std::env::args_os()).into()
}
