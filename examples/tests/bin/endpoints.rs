//! The `endpoints` example as a binary, so that tests can run it.

#[path = "../../endpoints.rs"]
mod example;

fn main() -> impl std::process::Termination {
    example::main()
}
