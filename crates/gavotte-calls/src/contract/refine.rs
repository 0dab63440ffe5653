//! Refinement types: values that can exist only by having passed a predicate.
//!
//! ```compile_fail
//! use gavotte_calls::{Refined, refine::NonEmpty};
//! let mut name = Refined::<String, NonEmpty>::new("Ada".into()).unwrap();
//! name.clear(); // no mutable access, so the predicate stays true
//! ```

use std::{
    fmt,
    hash::{Hash, Hasher},
    marker::PhantomData,
    ops::Deref,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::{Violation, Violations};

/// A property of a `T`, named by a type.
pub trait Predicate<T> {
    /// Whether `value` has the property.
    fn holds(value: &T) -> bool;

    /// The words that follow "must", such as `be a postcode`.
    fn expects() -> String;
}

/// A `T` that passed `P`. Deserialising checks it too.
pub struct Refined<T, P>(T, PhantomData<fn() -> P>);

impl<T, P: Predicate<T>> Refined<T, P> {
    /// Checks `value`.
    pub fn new(value: T) -> Result<Self, Violations> {
        if P::holds(&value) {
            Ok(Self(value, PhantomData))
        } else {
            Err(Violation::new("", format!("must {}", P::expects())).into())
        }
    }

    /// Unpacks the value.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T, P> Deref for Refined<T, P> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

// Derives would ask the same traits of `P`.
impl<T: Clone, P> Clone for Refined<T, P> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T: Copy, P> Copy for Refined<T, P> {}

impl<T: PartialEq, P> PartialEq for Refined<T, P> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Eq, P> Eq for Refined<T, P> {}

impl<T: Hash, P> Hash for Refined<T, P> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T: fmt::Debug, P> fmt::Debug for Refined<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: fmt::Display, P> fmt::Display for Refined<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: Serialize, P> Serialize for Refined<T, P> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>, P: Predicate<T>> Deserialize<'de> for Refined<T, P> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(T::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// Both predicates hold.
#[derive(Debug)]
pub struct And<A, B>(PhantomData<(A, B)>);

impl<T, A: Predicate<T>, B: Predicate<T>> Predicate<T> for And<A, B> {
    fn holds(value: &T) -> bool {
        A::holds(value) && B::holds(value)
    }

    fn expects() -> String {
        format!("{} and {}", A::expects(), B::expects())
    }
}

/// At least one predicate holds.
#[derive(Debug)]
pub struct Or<A, B>(PhantomData<(A, B)>);

impl<T, A: Predicate<T>, B: Predicate<T>> Predicate<T> for Or<A, B> {
    fn holds(value: &T) -> bool {
        A::holds(value) || B::holds(value)
    }

    fn expects() -> String {
        format!("(either {} or {})", A::expects(), B::expects())
    }
}

/// A text or list that is not empty.
#[derive(Debug)]
pub struct NonEmpty;

impl Predicate<String> for NonEmpty {
    fn holds(text: &String) -> bool {
        !text.is_empty()
    }

    fn expects() -> String {
        "not be empty".into()
    }
}

impl<E> Predicate<Vec<E>> for NonEmpty {
    fn holds(list: &Vec<E>) -> bool {
        !list.is_empty()
    }

    fn expects() -> String {
        "have an element".into()
    }
}

/// A text of at most `MAX` characters.
#[derive(Debug)]
pub struct MaxChars<const MAX: usize>;

impl<T: AsRef<str>, const MAX: usize> Predicate<T> for MaxChars<MAX> {
    fn holds(text: &T) -> bool {
        text.as_ref().chars().nth(MAX).is_none()
    }

    fn expects() -> String {
        format!("have at most {MAX} characters")
    }
}

/// An integer from `MIN` to `MAX`, both included.
#[derive(Debug)]
pub struct Between<const MIN: i64, const MAX: i64>;

impl<T: Copy + TryInto<i64>, const MIN: i64, const MAX: i64> Predicate<T> for Between<MIN, MAX> {
    fn holds(number: &T) -> bool {
        (*number).try_into().is_ok_and(|number| (MIN..=MAX).contains(&number))
    }

    fn expects() -> String {
        format!("be between {MIN} and {MAX}")
    }
}
