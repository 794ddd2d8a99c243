//! `#[derive(Event)]`.

use lapine_topology::code::{Arguments, Kind, Part};
use lapine_topology::{Pattern, Word, nearest};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DataEnum, DeriveInput, Fields, Member, Type};

use crate::context::{Context, helpers};

/// The parts of the two impls that differ between one event and an enum of them.
struct Bodies {
    /// What must hold for it to be published, and to be consumed.
    bounds: [Vec<TokenStream>; 2],
    address: TokenStream,
    to_json: TokenStream,
    keys: TokenStream,
    decode: TokenStream,
}

pub(crate) fn expand(item: &DeriveInput) -> TokenStream {
    let mut context = Context::default();
    let name = &item.ident;
    let bodies = match &item.data {
        _ if helpers(item, "event").next().is_some() => {
            context.helper(item, "event", Kind::Event).map(|key| single(item, &key, &mut context))
        }
        Data::Enum(data) if !data.variants.is_empty() => several(data, &mut context),
        _ => {
            let help = r#"add `#[event("its.key")]` below the derive"#;
            context.error(name.span(), format!("`{name}` has no routing key\nhelp: {help}"));
            None
        }
    };
    let Bodies { bounds: [to_send, to_receive], address, to_json, keys, decode } =
        bodies.unwrap_or_else(stand_in);
    let (parameters, arguments, own_bounds) = item.generics.split_for_impl();
    let own_bounds: Vec<_> = own_bounds.iter().flat_map(|clause| &clause.predicates).collect();
    // With `for<'_>`, a bound that never holds is no error: a type that is only sent, or only
    // received, can go without the other serde trait.
    quote! {
        #context
        const _: () = {
            use ::lapine::__private as __lapine;

            #[automatically_derived]
            impl #parameters ::lapine::Event for #name #arguments
            where #(#own_bounds,)* #(for<'__lapine> #to_send,)*
            {
                fn address(&self) -> __lapine::Address { #address }
                fn to_json(&self) -> __lapine::serde_json::Result<::std::vec::Vec<u8>> { #to_json }
            }

            #[automatically_derived]
            impl #parameters __lapine::Payload for #name #arguments
            where #(#own_bounds,)* #(for<'__lapine> #to_receive,)*
            {
                const KEYS: __lapine::Keys = #keys;
                fn decode(__meta: &::lapine::Meta) -> ::core::result::Result<Self, __lapine::BoxError> {
                    #decode
                }
            }
        };
    }
}

/// After an error the traits are still implemented, so that their users report nothing more.
fn stand_in() -> Bodies {
    let never = quote!(::core::unreachable!());
    Bodies {
        bounds: Default::default(),
        address: never.clone(),
        to_json: never.clone(),
        keys: quote!(__lapine::Keys::Any),
        decode: never,
    }
}

fn single(item: &DeriveInput, arguments: &Arguments, context: &mut Context) -> Bodies {
    let template = &arguments.usage.key;
    let exchange = crate::handler::optional(arguments.usage.target.as_deref());
    let pattern = Pattern::key(template);
    let values = pattern.words().iter().filter_map(|word| match word {
        Word::One(Some(name)) => {
            context.recover(field_value(item, name, arguments.span(Part::Key)))
        }
        _ => None,
    });
    let values: Vec<_> = values.collect();
    Bodies {
        bounds: [
            vec![quote!(Self: __lapine::Serialize)],
            vec![quote!(Self: __lapine::DeserializeOwned)],
        ],
        address: quote! {
            __lapine::Address { template: #template, exchange: #exchange, values: ::std::vec![#(#values),*] }
        },
        to_json: quote!(__lapine::serde_json::to_vec(self)),
        keys: if context.has_errors() {
            stand_in().keys
        } else {
            quote!(__lapine::Keys::One(#template))
        },
        decode: quote!(__lapine::decode_json(__meta)),
    }
}

/// The expression that fills the placeholder `name`.
fn field_value(item: &DeriveInput, name: &str, key: Span) -> syn::Result<TokenStream> {
    let fields = if let Data::Struct(data) = &item.data { &data.fields } else { &Fields::Unit };
    let spell = |member: &Member| match member {
        Member::Named(ident) => ident.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    };
    let Some((member, field)) =
        fields.members().zip(fields).find(|(member, _)| spell(member) == name)
    else {
        let help = match nearest(name, fields.members().map(|member| spell(&member))) {
            Some(field) => format!("did you mean `{{{field}}}`?"),
            None => format!("add a field `{name}`, whose value is that word of the key"),
        };
        let message = format!("`{}` has no field to fill `{{{name}}}`\nhelp: {help}", item.ident);
        return Err(syn::Error::new(key, message));
    };
    let (ty, this) = (&field.ty, quote!(self));
    Ok(quote_spanned!(ty.span()=> <#ty as ::std::string::ToString>::to_string(&#this.#member)))
}

fn several(data: &DataEnum, context: &mut Context) -> Option<Bodies> {
    let mut types: Vec<&Type> = Vec::new();
    for variant in &data.variants {
        let name = &variant.ident;
        if let Some(attribute) = variant.attrs.iter().find(|a| a.path().is_ident("event")) {
            let message =
                "a variant has no key of its own\nhelp: put `#[event]` on the type that it holds";
            context.error(attribute.path().span(), message);
            continue;
        }
        let message = match &variant.fields {
            Fields::Unnamed(fields) if fields.unnamed.len() == 1 => {
                let ty = &fields.unnamed[0].ty;
                let spell = |ty: &Type| ty.to_token_stream().to_string();
                if !types.iter().any(|earlier| spell(earlier) == spell(ty)) {
                    types.push(ty);
                    continue;
                }
                "an earlier variant holds the same event, so no key would pick this one".to_owned()
            }
            _ => format!("each variant must hold one event\nhelp: write `{name}(ItsEvent)`"),
        };
        context.error(name.span(), message);
    }
    if context.has_errors() {
        return None;
    }
    let names: Vec<_> = data.variants.iter().map(|variant| &variant.ident).collect();
    let bounds = [quote!(::lapine::Event), quote!(__lapine::Payload)];
    Some(Bodies {
        bounds: bounds.map(|bound| types.iter().map(|ty| quote!(#ty: #bound)).collect()),
        address: quote!(match self { #(Self::#names(event) => ::lapine::Event::address(event),)* }),
        to_json: quote!(match self { #(Self::#names(event) => ::lapine::Event::to_json(event),)* }),
        keys: quote!(__lapine::Keys::Either(&[#(<#types as __lapine::Payload>::KEYS),*])),
        decode: quote! {
            #(if <#types as __lapine::Payload>::KEYS.cover(__meta.key()) {
                return <#types as __lapine::Payload>::decode(__meta).map(Self::#names);
            })*
            ::core::result::Result::Err(__lapine::no_variant(__meta))
        },
    })
}
