//! `#[derive(Request)]`.

use lapine_topology::code::Kind;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::DeriveInput;

use crate::context::{Context, helpers};

pub(crate) fn expand(item: &DeriveInput) -> TokenStream {
    let mut context = Context::default();
    let name = &item.ident;
    if helpers(item, "request").next().is_none() {
        let help = r#"add `#[request("its.key", reply = ItsReply)]` below the derive"#;
        context.error(name.span(), format!("`{name}` has no request key\nhelp: {help}"));
    }
    let (key, reply) = match context.helper(item, "request", Kind::Request) {
        Some(arguments) => (arguments.usage.key, arguments.reply.into_token_stream()),
        None => (String::new(), quote!(())),
    };
    let (parameters, arguments, bounds) = item.generics.split_for_impl();
    quote! {
        #context
        #[automatically_derived]
        impl #parameters ::lapine::Request for #name #arguments #bounds {
            const KEY: &'static str = #key;
            type Reply = #reply;
        }
    }
}
