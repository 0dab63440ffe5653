//! Does not build: `hold` answers with another step's event.

use gavotte::{Step, Tx, Undo};
use gavotte_codegen_tests::prelude::{self, Hold, HoldDeclined, Release};

struct Stock;

impl prelude::Stock for Stock {
    async fn hold(&self, _: &mut Tx, _: Hold) -> Step<Option<prelude::Vec>, HoldDeclined> {
        Ok(None)
    }

    async fn release(&self, _: &mut Tx, _: Release) -> Undo {
        Ok(())
    }
}
