//! `key!`, `topology!` and `handlers!`.

use lapine_topology::code::{Arguments, Kind, project};
use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Error, Path, Token};

use crate::context::Context;

pub(crate) fn key(arguments: TokenStream) -> TokenStream {
    let mut context = Context::default();
    let arguments = context.recover(Arguments::parser(Kind::Key).parse2(arguments));
    let key = arguments.map_or_else(String::new, |arguments| {
        context.check(&arguments, None);
        arguments.usage.key
    });
    quote!({ #context #key })
}

pub(crate) fn topology(arguments: &TokenStream) -> TokenStream {
    if !arguments.is_empty() {
        let message = "`topology!()` takes no arguments\n\
            help: set LAPINE_TOPOLOGY to embed another file, or read one with `Topology::load(path)`";
        return Error::new_spanned(arguments, message).to_compile_error();
    }
    let mut context = Context::default();
    let text = context.topology().map_or(quote!(""), |(path, _)| {
        let path = path.to_string_lossy();
        quote!(::core::include_str!(#path))
    });
    let name = project::FILE_NAME;
    quote!({ #context ::lapine::__private::embedded_topology(#name, #text) })
}

pub(crate) fn handlers(arguments: TokenStream) -> TokenStream {
    match Punctuated::<Path, Token![,]>::parse_terminated.parse2(arguments) {
        Ok(paths) => {
            let paths = paths.iter();
            quote!(<::std::vec::Vec<&'static ::lapine::Handler>>::from([#(&<#paths>::HANDLER),*]))
        }
        Err(error) => error.to_compile_error(),
    }
}
