//! The examples' events and service traits, generated from the contracts beside this crate.

gavotte::include_sagas!();
