//! The Rust type and the codec of each Avro type.

use std::collections::BTreeSet;

use gavotte_schema::{Logical, Named, Schema, Type, split_name};
use proc_macro2::{Literal, TokenStream};
use quote::quote;

use crate::names::{TypePath, camel};

pub(crate) struct Shape {
    pub(crate) rust: TokenStream,
    /// The implementor of `gavotte::avro::codec::Codec` for it.
    pub(crate) codec: TokenStream,
}

impl Shape {
    fn new(rust: TokenStream, marker: TokenStream) -> Self {
        Self { rust, codec: quote!(::gavotte::avro::codec::#marker) }
    }

    fn generated(path: &TypePath, depth: usize) -> Self {
        Self { rust: path.at_depth(depth), codec: path.at_depth(depth) }
    }

    /// `size` is that of the fixed beneath it, or 0.
    pub(crate) fn logical(logical: Logical, size: usize) -> Self {
        let avro = quote!(::gavotte::avro);
        let (rust, marker) = match logical {
            Logical::Decimal { precision, scale } => {
                (quote!(BigDecimal), quote!(Decimal<#precision, #scale, #size>))
            }
            Logical::BigDecimal => (quote!(BigDecimal), quote!(AnyDecimal)),
            Logical::Uuid if size == 0 => (quote!(Uuid), quote!(TextUuid)),
            Logical::Uuid => (quote!(Uuid), quote!(FixedUuid)),
            Logical::Date => (quote!(NaiveDate), quote!(Date)),
            Logical::Time(ticks) => (quote!(NaiveTime), quote!(Time<#ticks>)),
            Logical::Timestamp(ticks) => (quote!(DateTime<#avro::Utc>), quote!(Timestamp<#ticks>)),
            Logical::LocalTimestamp(ticks) => {
                (quote!(NaiveDateTime), quote!(LocalTimestamp<#ticks>))
            }
            Logical::Duration => (quote!(Duration), quote!(FixedDuration)),
        };
        Self::new(quote!(#avro::#rust), marker)
    }
}

/// A union with several branches besides null, which becomes an enum.
pub(crate) struct Union<'a> {
    pub(crate) path: TypePath,
    /// Each branch with its index in the union.
    pub(crate) branches: Vec<(Literal, &'a Type, Shape)>,
}

/// Works out the shapes of one record's fields.
pub(crate) struct Shaper<'a> {
    schema: &'a Schema,
    record: &'a Named,
    /// How far below the generated root the shapes will be written.
    depth: usize,
    /// The enums that the shapes so far need.
    pub(crate) unions: Vec<Union<'a>>,
}

impl<'a> Shaper<'a> {
    pub(crate) fn new(schema: &'a Schema, record: &'a Named, depth: usize) -> Self {
        Self { schema, record, depth, unions: Vec::new() }
    }

    pub(crate) fn field(&mut self, name: &str, ty: &'a Type) -> Shape {
        self.shape(ty, &self.label(name), true)
    }

    /// The elements of the array field `name`.
    pub(crate) fn element(&mut self, name: &str, item: &'a Type) -> Shape {
        self.shape(item, &self.label(name), false)
    }

    fn label(&self, field: &str) -> String {
        format!("{}_{field}", split_name(&self.record.name).1)
    }

    /// `label` names an enum if one is needed; `inline` is false behind an array or a map.
    fn shape(&mut self, ty: &'a Type, label: &str, inline: bool) -> Shape {
        let string = quote!(::std::string::String);
        match ty {
            Type::Null => Shape::new(quote!(()), quote!(Null)),
            Type::Boolean => Shape::new(quote!(bool), quote!(Boolean)),
            Type::Int => Shape::new(quote!(i32), quote!(Int)),
            Type::Long => Shape::new(quote!(i64), quote!(Long)),
            Type::Float => Shape::new(quote!(f32), quote!(Float)),
            Type::Double => Shape::new(quote!(f64), quote!(Double)),
            Type::Bytes => Shape::new(quote!(::std::vec::Vec<u8>), quote!(Bytes)),
            Type::String => Shape::new(string, quote!(Text)),
            Type::Logical(logical, _) => Shape::logical(*logical, 0),
            Type::Array(item) => {
                let Shape { rust, codec } = self.shape(item, label, false);
                Shape::new(quote!(::std::vec::Vec<#rust>), quote!(Array<#codec>))
            }
            Type::Map(item) => {
                let Shape { rust, codec } = self.shape(item, label, false);
                Shape::new(
                    quote!(::std::collections::BTreeMap<#string, #rust>),
                    quote!(Map<#codec>),
                )
            }
            Type::Union(branches) => self.union(branches, label, inline),
            Type::Named(name) => {
                let Shape { rust, codec } = Shape::generated(&TypePath::of(name), self.depth);
                match self.schema.types[name].kind {
                    gavotte_schema::Kind::Fixed(size, Some(logical)) => {
                        Shape { rust, ..Shape::logical(logical, size) }
                    }
                    _ if inline && self.contains_record(name) => {
                        Shape::new(quote!(::std::boxed::Box<#rust>), quote!(Boxed<#codec>))
                    }
                    _ => Shape { rust, codec },
                }
            }
        }
    }

    fn union(&mut self, branches: &'a [Type], label: &str, inline: bool) -> Shape {
        let numbered = (0..).map(Literal::i64_unsuffixed).zip(branches);
        let (null, others): (Vec<_>, Vec<_>) = numbered.partition(|(_, ty)| **ty == Type::Null);
        let Shape { rust, codec } = match &others[..] {
            [] => return Shape::new(quote!(()), quote!(Branch<::gavotte::avro::codec::Null, 0>)),
            [(index, only)] => {
                let Shape { rust, codec } = self.shape(only, label, inline);
                Shape::new(rust, quote!(Branch<#codec, #index>))
            }
            _ => {
                let path = TypePath { name: camel(label), ..TypePath::of(&self.record.name) };
                let shape = Shape::generated(&path, self.depth);
                let branches = others.into_iter().map(|(index, ty)| {
                    (index, ty, self.shape(ty, &format!("{label}_{}", ty.name()), inline))
                });
                let branches = branches.collect();
                self.unions.push(Union { path, branches });
                shape
            }
        };
        match null.first() {
            Some((index, _)) => {
                Shape::new(quote!(::std::option::Option<#rust>), quote!(Nullable<#codec, #index>))
            }
            None => Shape { rust, codec },
        }
    }

    /// Whether a value of the type `name` can hold this record inline, and so needs a box.
    fn contains_record(&self, name: &'a str) -> bool {
        let (mut seen, mut next) = (BTreeSet::from([name]), vec![name]);
        while let Some(name) = next.pop() {
            let inline =
                self.schema.types[name].fields().iter().flat_map(|field| match &field.ty {
                    Type::Union(branches) => &branches[..],
                    other => std::slice::from_ref(other),
                });
            let named = inline.filter(|ty| matches!(ty, Type::Named(_))).map(Type::name);
            next.extend(named.filter(|name| seen.insert(name)));
        }
        seen.contains(self.record.name.as_str())
    }
}
