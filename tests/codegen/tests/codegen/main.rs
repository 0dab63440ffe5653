//! The generator and the codec, tested together on the fixtures in `schemas/`.

mod builds;
mod diagnostics;
mod evolution;
mod hostile;
mod round_trips;
