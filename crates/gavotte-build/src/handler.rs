//! One handler of a saga: the struct that it is given, and the types that it answers with.

use std::collections::HashMap;

use gavotte_protocol::contract::{Contract, Kind, Phase, Step, StepId, When};
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use crate::names::{camel, doc, snake};
use crate::saga::LoadedSaga;
use crate::types::{Record, Types};

/// Fields of a handler's argument that no event may be named as.
const OWN_FIELDS: [&str; 4] = ["id", "item", "index", "cause"];

/// A step, or its undo.
pub(crate) struct Handler<'a> {
    saga: &'a LoadedSaga,
    pub(crate) id: StepId,
    pub(crate) step: &'a Step,
    pub(crate) name: &'a str,
    undo: bool,
}

pub(crate) fn all(saga: &LoadedSaga) -> Vec<Handler<'_>> {
    let handlers = saga.contract.numbered().flat_map(|(id, step)| {
        let names = [(Some(&step.name), false), (step.undo.as_ref().map(|undo| &undo.name), true)];
        names
            .into_iter()
            .filter_map(move |(name, undo)| Some(Handler { saga, id, step, name: name?, undo }))
    });
    handlers.collect()
}

/// One field of a handler's argument.
struct Field {
    name: Ident,
    doc: String,
    ty: TokenStream,
    read: TokenStream,
}

impl Handler<'_> {
    /// A batch answers by saga id, which the items of one saga share.
    pub(crate) fn can_batch(&self) -> bool {
        self.step.kind == Kind::Local && self.step.for_each.is_none()
    }

    pub(crate) fn input(&self) -> Ident {
        camel(self.name)
    }

    /// The enum of a step that declines in more than one way.
    pub(crate) fn declines(&self) -> Option<Ident> {
        (!self.undo && self.step.declined.len() > 1)
            .then(|| format_ident!("{}Declined", self.input()))
    }

    pub(crate) fn doc(&self) -> TokenStream {
        let (source, name) = (self.saga.sources.step(self.id), &self.step.name);
        match self.undo {
            true => doc(source.undo_doc.as_deref(), &format!("Undoes the step `{name}`.")),
            false => doc(source.doc.as_deref(), &format!("Runs the step `{name}`.")),
        }
    }

    /// Its success and its decline, as the arguments of `Step` or `Batch`.
    pub(crate) fn answers(&self, types: &Types) -> (TokenStream, TokenStream) {
        let event = |name: &str| self.saga.event(types, name).path.at_depth(1);
        let never = quote!(::gavotte::Never);
        if self.undo {
            let emits = self.step.undo.as_ref().and_then(|undo| undo.emits.as_deref());
            return (emits.map_or(quote!(()), event), never);
        }
        let done = event(&self.step.done);
        let declined = match (self.declines(), self.step.declined.first()) {
            (Some(declines), _) => quote!(#declines),
            (None, only) => only.map_or(never, |name| event(name)),
        };
        (if self.step.optional { quote!(::std::option::Option<#done>) } else { done }, declined)
    }

    /// The argument's struct with its `Input`, and the enum of declines.
    pub(crate) fn items(&self, types: &Types) -> TokenStream {
        let (input, step, undo) = (self.input(), &self.step.name, self.undo);
        let (done, declined) = self.answers(types);
        let (shared, mut fields) = self.earlier_events(types);
        fields.splice(0..0, self.own_fields(types));
        let members =
            fields.iter().map(|Field { name, doc, ty, .. }| quote!(#[doc = #doc] pub #name: #ty));
        let reads = fields.iter().map(|Field { name, read, .. }| quote!(#name: #read));
        let summary = format!(" What `{}` knows of its saga.", self.name);
        let (declines, aliases) = (self.declines_enum(types), &self.step.aliases);
        quote! {
            #[doc = #summary]
            #[derive(Debug, Clone, PartialEq)]
            pub struct #input { #(#members,)* }

            impl ::gavotte::Input for #input {
                type Done = #done;
                type Declined = #declined;
                const STEP: &'static str = #step;
                const ALIASES: &'static [&'static str] = &[#(#aliases),*];
                const UNDO: bool = #undo;

                fn read(saga: &::gavotte::generated::Reader<'_>) -> ::std::result::Result<Self, ::gavotte::generated::InputError> {
                    #shared
                    ::std::result::Result::Ok(Self { #(#reads,)* })
                }
            }

            #declines
        }
    }

    /// The start event and the results of earlier steps. The items of a `for_each` step share
    /// them, behind `Arc`s in a tuple that the returned statement binds as `shared`.
    fn earlier_events(&self, types: &Types) -> (TokenStream, Vec<Field>) {
        let contract = &self.saga.contract;
        let name_of = field_names(self.saga, types);
        let field = |source| self.event_field(types, source, name_of(source));
        let mut fields: Vec<Field> = self.sources(contract).map(field).collect();
        if self.step.for_each.is_none() {
            return (quote!(), fields);
        }
        let (tys, reads): (Vec<_>, Vec<_>) =
            fields.iter().map(|field| (field.ty.clone(), field.read.clone())).unzip();
        for (index, field) in fields.iter_mut().enumerate() {
            let (index, ty) = (syn::Index::from(index), &field.ty);
            (field.ty, field.read) = (quote!(::std::sync::Arc<#ty>), quote!(shared.#index));
        }
        let shared = quote! {
            let shared = saga.shared(|| ::std::result::Result::Ok((#(::std::sync::Arc::<#tys>::new(#reads),)*)))?;
        };
        (shared, fields)
    }

    /// The events that it sees, by step. `None` is the start event.
    fn sources<'c>(&'c self, contract: &'c Contract) -> impl Iterator<Item = Option<StepId>> + 'c {
        let earlier = contract.numbered().filter(|&(id, _)| self.step.sees(id, contract));
        std::iter::once(None).chain(earlier.map(|(id, _)| Some(id)))
    }

    fn event_field(&self, types: &Types, source: Option<StepId>, name: Ident) -> Field {
        let event = self.saga.event_of(types, source).path.at_depth(1);
        let Some(step) = source.map(|id| self.saga.contract.step(id)) else {
            return Field {
                name,
                doc: " The event that started the saga.".into(),
                ty: event,
                read: quote!(saga.start()?),
            };
        };
        let (option, vec, name_now) =
            (quote!(::std::option::Option), quote!(::std::vec::Vec), &step.name);
        let (each, may_lack) = (step.for_each.is_some(), step.status.is_some());
        let (ty, read, note) = match (each, step.optional || (may_lack && !each)) {
            (false, false) => (event, quote!(done), ""),
            (false, true) => (quote!(#option<#event>), quote!(optional), ", unless it was skipped"),
            (true, false) => (quote!(#vec<#event>), quote!(each), ", item by item"),
            (true, true) => (
                quote!(#vec<#option<#event>>),
                quote!(each_optional),
                ", item by item, unless skipped",
            ),
        };
        let names = step.names();
        let of = match step.aliases.is_empty() {
            true => quote!(#name_now),
            false => quote!(saga.name_among(&[#(#names),*])),
        };
        let read = quote!(saga.#read(#of));
        let (ty, read) = match (may_lack, each) {
            (false, _) => (ty, quote!(#read?)),
            (true, false) => (ty, quote!(saga.sees(#of).then(|| #read).transpose()?.flatten())),
            (true, true) => {
                (quote!(#option<#ty>), quote!(saga.sees(#of).then(|| #read).transpose()?))
            }
        };
        let lacking = if may_lack { " `None` in a saga without that step." } else { "" };
        Field { name, doc: format!(" The result of `{name_now}`{note}.{lacking}"), ty, read }
    }

    fn own_fields(&self, types: &Types) -> Vec<Field> {
        let field = |name: &str, doc: &str, ty, read| Field {
            name: snake(name),
            doc: format!(" {doc}"),
            ty,
            read,
        };
        let mut fields = vec![field(
            "id",
            "The saga's business id.",
            quote!(::std::string::String),
            quote!(saga.id()),
        )];
        if let Some(each) = &self.step.for_each {
            let contract = &self.saga.contract;
            let array = &self.saga.event_of(types, each.source).arrays[&each.field];
            let source = syn::Index::from(
                self.sources(contract).position(|it| it == each.source).unwrap_or_default(),
            );
            let (element, array) = (array.element.clone(), &array.rust_name);
            let may_lack = |step: &Step| step.optional || step.status.is_some();
            let items = match each.source.is_some_and(|id| may_lack(contract.step(id))) {
                true => quote!((*shared.#source).as_ref().map(|event| event.#array.as_slice())),
                false => quote!(::std::option::Option::Some(shared.#source.#array.as_slice())),
            };
            fields.push(field(
                "item",
                "The element that this copy of the step is for.",
                element,
                quote!(saga.item(#items)?),
            ));
            fields.push(field(
                "index",
                "That element's position, from 0.",
                quote!(usize),
                quote!(saga.index()),
            ));
        }
        if matches!(self.step.phase, Phase::FollowUp(When::Aborted | When::Compensated)) {
            fields.push(field(
                "cause",
                "Why the saga aborted.",
                quote!(::gavotte::Cause),
                quote!(saga.cause()?),
            ));
        }
        if self.undo {
            let event = self.saga.event_of(types, Some(self.id)).path.at_depth(1);
            let (ty, read) = match self.step.kind {
                Kind::Local => (event, quote!(saga.own()?)),
                Kind::External => (quote!(::gavotte::Attempted<#event>), quote!(saga.attempted()?)),
            };
            let name = field_names(self.saga, types)(Some(self.id));
            fields.push(Field { name, doc: " The result that is being undone.".into(), ty, read });
        }
        fields
    }

    fn declines_enum(&self, types: &Types) -> Option<TokenStream> {
        let name = self.declines()?;
        let events: Vec<&Record> =
            self.step.declined.iter().map(|event| self.saga.event(types, event)).collect();
        let variant = |event: &&Record| match events
            .iter()
            .filter(|other| other.path.name == event.path.name)
            .count()
        {
            1 => event.path.name.clone(),
            _ => camel(&event.full_name),
        };
        let variants: Vec<Ident> = events.iter().map(variant).collect();
        let docs = events.iter().map(|event| format!(" Declined with `{}`.", event.full_name));
        let events: Vec<TokenStream> = events.iter().map(|event| event.path.at_depth(1)).collect();
        let summary = format!(
            " The ways in which `{}` declines. `decline` takes any of the events.",
            self.name
        );
        Some(quote! {
            #[doc = #summary]
            #[derive(Debug, Clone, PartialEq)]
            pub enum #name { #(#[doc = #docs] #variants(#events),)* }

            #(impl ::std::convert::From<#events> for #name {
                fn from(event: #events) -> Self { Self::#variants(event) }
            })*

            impl ::gavotte::Reply for #name {
                fn event(&self) -> ::std::option::Option<&dyn ::gavotte::generated::AnyEvent> {
                    match self { #(Self::#variants(event) => ::std::option::Option::Some(event),)* }
                }
            }
        })
    }
}

/// An event's field is named after it. Where that would be ambiguous anywhere in the saga, it is
/// named after its step, so that it has one name in every handler.
fn field_names(saga: &LoadedSaga, types: &Types) -> impl Fn(Option<StepId>) -> Ident {
    let by_event = move |source| snake(saga.event_of(types, source).short_name());
    let mut uses = HashMap::<Ident, usize>::new();
    for source in std::iter::once(None).chain(saga.contract.numbered().map(|(id, _)| Some(id))) {
        *uses.entry(by_event(source)).or_default() += 1;
    }
    move |source| match (by_event(source), source) {
        (name, _) if uses[&name] == 1 && OWN_FIELDS.iter().all(|own| name != own) => name,
        (_, Some(id)) => format_ident!("{}_result", saga.contract.step(id).name),
        (_, None) => format_ident!("start_event"),
    }
}
