//! What a saga's module holds besides its events: its type, and a trait for each service.

use std::collections::{BTreeMap, BTreeSet};

use gavotte_protocol::Diagnostic;
use gavotte_protocol::contract::Kind;
use proc_macro2::TokenStream;
use quote::quote;

use crate::Options;
use crate::handler::{self, Handler};
use crate::names::{camel, snake};
use crate::saga::LoadedSaga;
use crate::types::Types;

pub(crate) fn generate(saga: &LoadedSaga, types: &Types, options: &Options) -> TokenStream {
    let handlers = handler::all(saga);
    let mut code = saga_type(saga, types);
    code.extend(handlers.iter().map(|handler| handler.items(types)));

    let mut services = BTreeMap::<&str, Vec<&Handler<'_>>>::new();
    for handler in &handlers {
        services.entry(&handler.step.service).or_default().push(handler);
    }
    let batched = |handler: &Handler<'_>| options.is_batched(saga, handler);
    for (service, handlers) in services {
        code.extend(service_trait(service, service, &handlers, types, |_| false));
        if handlers.iter().any(|handler| batched(handler)) {
            code.extend(service_trait(
                &format!("{service}_batch"),
                service,
                &handlers,
                types,
                batched,
            ));
        }
    }
    code
}

/// The contract's names that would take a name which the generator gives to something else.
pub(crate) fn clashes(saga: &LoadedSaga) -> Vec<Diagnostic> {
    let handlers = handler::all(saga);
    let mut generated = BTreeSet::from([camel("saga")]);
    generated.extend(handlers.iter().filter_map(Handler::declines));
    generated
        .extend(handlers.iter().map(|handler| camel(&format!("{}_batch", handler.step.service))));
    let names = handlers
        .iter()
        .flat_map(|handler| [(handler.name, handler.id), (&handler.step.service, handler.id)]);
    let mut clashes: Vec<Diagnostic> = names
        .filter(|(name, _)| generated.contains(&camel(name)))
        .map(|(name, step)| {
            let cause =
                format!("`{name}` would be `{}` in Rust, which is a generated name", camel(name));
            saga.fault(saga.sources.step(step).line, cause, "rename it".into())
        })
        .collect();
    clashes.dedup();
    clashes
}

fn saga_type(saga: &LoadedSaga, types: &Types) -> TokenStream {
    let (start, contract) = (saga.event_of(types, None).path.at_depth(1), saga.contract.to_json());
    let events: BTreeSet<_> =
        saga.sources.events.iter().map(|event| &saga.event(types, &event.name).path).collect();
    let events = events.into_iter().map(|path| path.at_depth(1));
    let summary = format!(
        " The saga type, as `Service::sagas` takes it. `{}` starts it.",
        saga.contract.service
    );
    quote! {
        #[doc = #summary]
        #[derive(Debug, Clone, Copy)]
        pub struct Saga;

        impl ::gavotte::Saga for Saga {
            type Start = #start;
            const CONTRACT: &'static str = #contract;

            fn schemas() -> ::std::vec::Vec<&'static ::gavotte::avro::EventSchema> {
                ::std::vec![#(<#events as ::gavotte::avro::Event>::schema(),)*]
            }
        }
    }
}

fn service_trait(
    name: &str,
    service: &str,
    handlers: &[&Handler<'_>],
    types: &Types,
    batched: impl Fn(&Handler<'_>) -> bool,
) -> TokenStream {
    let (trait_name, function) = (camel(name), snake(name));
    let (methods, registrations): (Vec<_>, Vec<_>) = (handlers.iter())
        .map(|handler| {
            let (method, input, doc) = (snake(handler.name), handler.input(), handler.doc());
            let (done, declined) = handler.answers(types);
            let (arguments, output, register) = match handler.step.kind {
                Kind::External => (quote!(call: &mut ::gavotte::Call, saga: #input), quote!(Step), quote!(external)),
                Kind::Local if batched(handler) => {
                    (quote!(tx: &mut ::gavotte::Tx, sagas: ::std::vec::Vec<#input>), quote!(Batch), quote!(batch))
                }
                Kind::Local => (quote!(tx: &mut ::gavotte::Tx, saga: #input), quote!(Step), quote!(local)),
            };
            let signature = quote! {
                #doc
                fn #method(&self, #arguments)
                    -> impl ::std::future::Future<Output = ::gavotte::#output<#done, #declined>> + ::std::marker::Send;
            };
            let registration = quote! {
                .#register::<#input>(|handlers, context, input| {
                    ::std::boxed::Box::pin(#trait_name::#method(handlers, context, input))
                })
            };
            (signature, registration)
        })
        .unzip();
    let trait_doc = format!(
        " The handlers of the service `{service}`. [`{function}`] makes them ready to serve."
    );
    let function_doc = format!(" Makes the handlers of `{service}` ready for `Service::serve`.");
    quote! {
        #[doc = #trait_doc]
        pub trait #trait_name: ::std::marker::Send + ::std::marker::Sync + 'static { #(#methods)* }

        #[doc = #function_doc]
        pub fn #function<H_: #trait_name>(handlers: H_) -> ::gavotte::Participant<H_> {
            ::gavotte::Participant::new::<Saga>(#service, handlers) #(#registrations)*
        }
    }
}
