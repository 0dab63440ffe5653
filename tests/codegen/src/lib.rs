//! Types generated from fixtures that use every Avro type.

gavotte::include_sagas!();
