//! `#[consumer]` and `#[responder]`.

use lapine_topology::Pattern;
use lapine_topology::code::{Arguments, Kind};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Error, FnArg, Ident, ItemFn, ReturnType, Signature, Type};

use crate::context::Context;

/// The types that a handler takes.
struct Inputs<'f> {
    payload: &'f Type,
    extractors: Vec<&'f Type>,
}

pub(crate) fn expand(kind: Kind, arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut context = Context::default();
    let Ok(ItemFn { vis, sig, .. }) = syn::parse2(item.clone()) else {
        context.error(Span::call_site(), "a handler must be an `async fn`");
        return quote!(#item #context);
    };
    let arguments = context.recover(Arguments::parser(kind).parse2(arguments));
    let inputs = context.recover(inputs(&sig));
    if sig.receiver().is_some() {
        // An `impl` block could not hold the items below.
        let errors = context.errors();
        return quote!(#item #errors);
    }
    let service = context.service();
    let keys = arguments.as_ref().map(|arguments| context.check(arguments, service.as_deref()));
    let usage = arguments.map(|arguments| arguments.usage);

    let name = &sig.ident;
    let path = format!("::{}", name.unraw());
    let variant = if kind == Kind::Consumer { quote!(Consumer) } else { quote!(Responder) };
    let pattern = usage.as_ref().map_or("", |usage| &usage.key);
    let queue = optional(usage.as_ref().and_then(|usage| usage.target.as_deref()));
    let service = optional(service.as_deref());
    let allow = usage.iter().flat_map(|usage| &usage.allow).map(|rule| format_ident!("{rule:?}"));
    let extractors = inputs.iter().flat_map(|inputs| &inputs.extractors);
    let call = inputs
        .as_ref()
        .map_or(quote!(|_, _| ::core::unreachable!()), |inputs| call(kind, &sig, inputs));
    let payload_keys = match (kind, &inputs) {
        (Kind::Consumer, Some(Inputs { payload, .. })) => {
            quote!(<#payload as ::lapine::__private::Payload>::KEYS)
        }
        _ => quote!(::lapine::__private::Keys::Any),
    };
    let coverage =
        inputs.as_ref().zip(keys).map(|(inputs, keys)| coverage(kind, inputs.payload, &keys));
    // Types and functions have separate names, so whatever imports the function imports this too.
    quote! {
        #item
        #context
        #coverage

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #vis struct #name {}

        impl #name {
            #[doc(hidden)]
            #vis const HANDLER: ::lapine::Handler =
                ::lapine::__private::handler(::lapine::__private::Registration {
                    name: ::core::concat!(::core::module_path!(), #path),
                    kind: ::lapine::__private::Kind::#variant,
                    pattern: #pattern,
                    keys: #payload_keys,
                    queue: #queue,
                    service: #service,
                    allow: &[#(::lapine::__private::Rule::#allow),*],
                    states: &[#(<#extractors as ::lapine::__private::Extractor>::STATE),*],
                    call: #call,
                });
        }

        ::lapine::__private::inventory::submit!(#name::HANDLER);
    }
}

pub(crate) fn optional(text: Option<&str>) -> TokenStream {
    match text {
        Some(text) => quote!(::core::option::Option::Some(#text)),
        None => quote!(::core::option::Option::None),
    }
}

fn inputs(signature: &Signature) -> syn::Result<Inputs<'_>> {
    if signature.asyncness.is_none() {
        return Err(Error::new_spanned(
            signature.fn_token,
            "a handler must be async\nhelp: write `async fn`",
        ));
    }
    if !signature.generics.params.is_empty() {
        return Err(Error::new_spanned(&signature.generics, GENERIC));
    }
    let mut types = signature.inputs.iter().map(owned_type);
    let payload = types.next().unwrap_or_else(|| {
        let message = "a handler takes its payload first\nhelp: if it has no use for it, write `_: lapine::Raw`";
        Err(Error::new(signature.paren_token.span.join(), message))
    })?;
    Ok(Inputs { payload, extractors: types.collect::<syn::Result<_>>()? })
}

const GENERIC: &str =
    "a handler cannot be generic\nhelp: name one type; for a trait, take `State<Arc<dyn Trait>>`";

fn owned_type(input: &FnArg) -> syn::Result<&Type> {
    let FnArg::Typed(input) = input else {
        let message = "a handler cannot be a method\nhelp: make it a free function that takes `State<YourType>`";
        return Err(Error::new_spanned(input, message));
    };
    match &*input.ty {
        Type::Reference(reference) => Err(Error::new_spanned(
            reference.and_token,
            "a handler owns its arguments\nhelp: remove the `&`",
        )),
        Type::ImplTrait(bounds) => Err(Error::new_spanned(bounds, GENERIC)),
        owned => Ok(owned),
    }
}

/// The closure that makes the arguments and starts the function.
fn call(kind: Kind, signature: &Signature, inputs: &Inputs<'_>) -> TokenStream {
    let Inputs { payload, extractors } = inputs;
    let name = &signature.ident;
    let [meta, scope, value, error] =
        ["meta", "_scope", "value", "error"].map(|name| Ident::new(name, Span::mixed_site()));
    // A wrong return type is reported where this span points.
    let output = match &signature.output {
        ReturnType::Type(_, output) => output.span(),
        ReturnType::Default => name.span(),
    };
    let (decode, erase) = match kind {
        Kind::Consumer => (
            quote!(<#payload as ::lapine::__private::Payload>::decode),
            quote_spanned!(output=> consume),
        ),
        _ => (
            quote!(::lapine::__private::decode_json::<#payload>),
            quote_spanned!(output=> respond::<#payload, _, _>),
        ),
    };
    let running = Ident::new("__running", output);
    let erased = quote_spanned!(output=> ::lapine::__private::#erase(#running));
    let extracted = extractors.iter().map(
        |extractor| quote!(<#extractor as ::lapine::__private::Extractor>::extract(#meta, #scope)),
    );
    let arguments = std::iter::once(quote!(#decode(#meta))).chain(extracted);
    // A `match` is much quicker to type-check than a `?`.
    quote! {
        |#meta, #scope| {
            let #running = #name(#(match #arguments {
                ::core::result::Result::Ok(#value) => #value,
                ::core::result::Result::Err(#error) => return ::core::result::Result::Err(#error),
            }),*);
            ::core::result::Result::Ok(#erased)
        }
    }
}

/// A macro cannot see the keys of a type, so the compiler checks that they cover the handler's.
fn coverage(kind: Kind, payload: &Type, keys: &[Pattern]) -> TokenStream {
    let shown = payload.to_token_stream().to_string().replace(' ', "");
    let (known, problem, help) = match kind {
        Kind::Consumer => (
            quote!(<#payload as ::lapine::__private::Payload>::KEYS),
            "does not cover",
            "narrow the pattern, or take an enum with an event for each key, `Json<T>` or `Raw`",
        ),
        _ => (
            quote!(::lapine::__private::Keys::One(<#payload as ::lapine::Request>::KEY)),
            "is not the request for",
            "take the type that has this key in its `#[request]`",
        ),
    };
    let cases = keys.iter().map(|key| {
        let message = format!("`{shown}` {problem} `{key}`, which this handler receives; {help}");
        let key = key.to_string();
        quote!((#key, #message))
    });
    let [rest, tail, key, message] =
        ["rest", "tail", "key", "message"].map(|name| Ident::new(name, Span::mixed_site()));
    let fail = quote_spanned!(payload.span()=> ::core::panic!("{}", #message));
    quote! {
        const _: () = {
            let mut #rest: &[(&str, &str)] = &[#(#cases),*];
            while let &[(#key, #message), ref #tail @ ..] = #rest {
                if !#known.cover(#key) {
                    #fail
                }
                #rest = #tail;
            }
        };
    }
}
