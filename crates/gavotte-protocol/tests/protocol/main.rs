//! The fold, the journal and the partition machine, tested against the protocol's rules.

mod folding;
mod golden;
mod journal;
mod machine;
mod random;
mod records;
mod reference;
mod rules;
mod sim;
mod support;
mod wide;
