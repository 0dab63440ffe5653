//! Generates the examples' events and service traits.

fn main() -> Result<(), gavotte_build::Error> {
    gavotte_build::configure()
        .batch("order", "reserve_stock")
        .batch("order", "release_stock")
        .batch("order", "take_payment")
        .batch("order", "refund_payment")
        .batch("order", "ship")
        .compile(".")
}
