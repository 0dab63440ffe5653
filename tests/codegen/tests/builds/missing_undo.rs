//! Does not build: `release` is missing.

use gavotte::{Step, Tx};
use gavotte_codegen_tests::prelude::{self, Hold, HoldDeclined};

struct Stock;

impl prelude::Stock for Stock {
    async fn hold(&self, _: &mut Tx, _: Hold) -> Step<Option<prelude::Option>, HoldDeclined> {
        Ok(None)
    }
}
