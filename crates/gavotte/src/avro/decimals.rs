//! Reads a JSON number such as `19.99` as that decimal.
//!
//! bigdecimal's own `Deserialize` gives the nearest float's full expansion, `19.98999…`.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A decimal, or options, arrays and maps of them.
pub trait Decimals: Sized {
    /// The same containers, with JSON values for the decimals.
    type Json: DeserializeOwned;

    /// Converts each value.
    fn convert<E: Error>(json: Self::Json) -> Result<Self, E>;
}

/// For serde's `deserialize_with`.
pub fn decimals<'de, D: Deserializer<'de>, T: Decimals>(from: D) -> Result<T, D::Error> {
    T::convert(T::Json::deserialize(from)?)
}

impl Decimals for BigDecimal {
    type Json = Value;

    fn convert<E: Error>(json: Value) -> Result<Self, E> {
        let decimal = match json {
            Value::String(text) if text.len() <= 4096 => text.parse().ok(),
            // A float keeps 15 digits for certain; more may have been changed by parsing.
            Value::Number(number) => number.to_string().parse().ok().filter(|it: &Self| {
                !number.is_f64() || it.normalized().digits() <= f64::DIGITS.into()
            }),
            _ => None,
        };
        let expected =
            "expected a decimal: a string such as \"19.90\", or a number of up to 15 digits";
        decimal.ok_or_else(|| E::custom(expected))
    }
}

impl<T: Decimals> Decimals for Option<T> {
    type Json = Option<T::Json>;

    fn convert<E: Error>(json: Self::Json) -> Result<Self, E> {
        json.map(T::convert).transpose()
    }
}

impl<T: Decimals> Decimals for Vec<T> {
    type Json = Vec<T::Json>;

    fn convert<E: Error>(json: Self::Json) -> Result<Self, E> {
        json.into_iter().map(T::convert).collect()
    }
}

impl<T: Decimals> Decimals for BTreeMap<String, T> {
    type Json = BTreeMap<String, T::Json>;

    fn convert<E: Error>(json: Self::Json) -> Result<Self, E> {
        json.into_iter().map(|(key, value)| Ok((key, T::convert(value)?))).collect()
    }
}
