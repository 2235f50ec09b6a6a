//! The `marketplace` example as a binary, so that tests can run it.

#[path = "../../marketplace/main.rs"]
mod example;

fn main() -> impl std::process::Termination {
    example::main()
}
