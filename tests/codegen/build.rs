//! Generates the fixtures' types.

fn main() -> Result<(), gavotte_build::Error> {
    gavotte_build::compile("schemas")
}
