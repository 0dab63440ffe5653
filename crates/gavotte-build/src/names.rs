//! Users' names and descriptions as Rust identifiers and rustdoc.

use std::collections::BTreeMap;

use gavotte_protocol::Diagnostic;
use gavotte_schema::{Place, split_name};
use heck::{ToSnakeCase, ToUpperCamelCase};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};

/// The name of a field, function or module, from an ASCII name.
pub(crate) fn snake(name: &str) -> Ident {
    ident(&name.to_snake_case(), "field")
}

/// The name of a type or variant, from an ASCII name.
pub(crate) fn camel(name: &str) -> Ident {
    ident(&name.to_upper_camel_case(), "Type")
}

/// `prefix` mends what changing case leaves of names such as `_` and `_1`.
fn ident(name: &str, prefix: &str) -> Ident {
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        format_ident!("{prefix}{name}")
    } else if matches!(name, "self" | "Self" | "super" | "crate") {
        format_ident!("{name}_")
    } else if name == "gen" || syn::parse_str::<Ident>(name).is_err() {
        Ident::new_raw(name, Span::call_site())
    } else {
        format_ident!("{name}")
    }
}

/// Where a generated type lives.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TypePath {
    /// The modules below `types`.
    pub(crate) modules: Vec<Ident>,
    pub(crate) name: Ident,
}

impl TypePath {
    pub(crate) fn of(full_name: &str) -> Self {
        let (namespace, short) = split_name(full_name);
        Self { modules: namespace.split_terminator('.').map(snake).collect(), name: camel(short) }
    }

    /// The path from a module `depth` levels below the generated root: 1 for a saga's module.
    pub(crate) fn at_depth(&self, depth: usize) -> TokenStream {
        let Self { modules, name } = self;
        let up = std::iter::repeat_n(quote!(super), depth);
        quote!(#(#up::)* types:: #(#modules::)* #name)
    }
}

/// The Rust names that are in use in one scope, each with the Avro name that it came from.
#[derive(Default)]
pub(crate) struct Taken(BTreeMap<String, String>);

impl Taken {
    pub(crate) fn claim(
        &mut self,
        rust: impl ToString,
        avro: &str,
        at: &Place,
    ) -> Result<(), Diagnostic> {
        let rust = rust.to_string().replace(' ', "");
        match self.0.insert(rust.clone(), avro.into()) {
            Some(other) => Err(
                at.fault(format!("`{other}` and `{avro}` are both `{rust}` in Rust"), "rename one")
            ),
            None => Ok(()),
        }
    }
}

/// Rustdoc that shows `text` as plain paragraphs, or else `fallback`, which is Markdown.
///
/// With indentation dropped and markup escaped, no text can become a doctest, a link or HTML.
pub(crate) fn doc(text: Option<&str>, fallback: &str) -> TokenStream {
    let Some(text) = text.filter(|text| text.contains(char::is_alphanumeric)) else {
        let line = format!(" {fallback}");
        return quote!(#[doc = #line]);
    };
    let lines = text.trim().lines().map(|line| {
        let mut escaped = String::new();
        for word in line.split_whitespace() {
            escaped.push(' ');
            // rustc refuses comments that change the direction of text.
            let turns = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            for c in word.chars().filter(|&c| !c.is_control() && !turns(c)) {
                escaped.extend("\\`~[]<>*#".contains(c).then_some('\\'));
                escaped.push(c);
            }
        }
        escaped
            .split(' ')
            .filter(|word| !word.is_empty())
            .flat_map(|word| [" ", word])
            .collect::<String>()
    });
    quote!(#(#[doc = #lines])*)
}
