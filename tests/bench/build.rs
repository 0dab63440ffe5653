//! Generates the saga that the benchmark of calls runs.

fn main() -> Result<(), gavotte_build::Error> {
    gavotte_build::compile("schemas")
}
