/// Declares a distinct string id. With a database feature, sqlx binds and decodes it as text.
#[macro_export]
macro_rules! id {
    ($($(#[$meta:meta])* $name:ident;)+) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name($crate::__private::SmolStr);

        impl $name {
            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<&Self> for $name {
            fn from(id: &Self) -> Self {
                id.clone()
            }
        }

        impl From<&String> for $name {
            fn from(text: &String) -> Self {
                text.as_str().into()
            }
        }

        $crate::__text_impls!($name);
    )+};
}

/// Declares an enum of the strings that a provider documents, which also keeps any other.
#[macro_export]
macro_rules! open_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`.")] $(#[$variant_meta])* $variant,)+
            /// A value that this version does not know, as it was sent.
            Other(String),
        }

        impl $name {
            /// Every value that this version knows.
            pub const KNOWN: &'static [Self] = &[$(Self::$variant),+];

            /// The value as the provider writes it.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $text,)+
                    Self::Other(text) => text,
                }
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                match text {
                    $($text => Self::$variant,)+
                    _ => Self::Other(text.into()),
                }
            }
        }

        $crate::__text_impls!($name);
    };
}

/// What a type with `as_str` and `From<&str>` gets for free.
#[doc(hidden)]
#[macro_export]
macro_rules! __text_impls {
    ($name:ident) => {
        const _: () = {
            use $crate::__private::serde::{Deserialize, Deserializer, Serialize, Serializer};

            $crate::__sql_impls!($name as String, |text| text.as_str().to_owned(), Self::from);

            impl From<String> for $name {
                fn from(text: String) -> Self {
                    text.as_str().into()
                }
            }

            impl AsRef<str> for $name {
                fn as_ref(&self) -> &str {
                    self.as_str()
                }
            }

            impl ::std::fmt::Display for $name {
                fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                    f.pad(self.as_str())
                }
            }

            impl Serialize for $name {
                fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    serializer.serialize_str(self.as_str())
                }
            }

            impl<'de> Deserialize<'de> for $name {
                fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    $crate::json::field::text(deserializer, |text| Self::from(text))
                }
            }
        };
    };
}

/// Has sqlx bind and decode a type as `$sql`.
#[cfg(feature = "__inbox")]
#[doc(hidden)]
#[macro_export]
macro_rules! __sql_impls {
    ($name:ident as $sql:ty, |$this:ident| $encode:expr, $decode:expr) => {
        const _: () = {
            use $crate::inbox::sqlx::{
                Database, Decode, Encode, Type, encode::IsNull, error::BoxDynError,
            };

            impl<DB: Database> Type<DB> for $name
            where
                $sql: Type<DB>,
            {
                fn type_info() -> DB::TypeInfo {
                    <$sql as Type<DB>>::type_info()
                }

                fn compatible(other: &DB::TypeInfo) -> bool {
                    <$sql as Type<DB>>::compatible(other)
                }
            }

            impl<'q, DB: Database> Encode<'q, DB> for $name
            where
                $sql: Encode<'q, DB>,
            {
                fn encode_by_ref(
                    &self,
                    buffer: &mut DB::ArgumentBuffer,
                ) -> Result<IsNull, BoxDynError> {
                    let $this = self;
                    <$sql as Encode<'q, DB>>::encode($encode, buffer)
                }
            }

            impl<'r, DB: Database> Decode<'r, DB> for $name
            where
                $sql: Decode<'r, DB>,
            {
                fn decode(value: DB::ValueRef<'r>) -> Result<Self, BoxDynError> {
                    <$sql as Decode<'r, DB>>::decode(value).map($decode)
                }
            }
        };
    };
}

#[cfg(not(feature = "__inbox"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __sql_impls {
    ($($any:tt)*) => {};
}

/// Gives a provider crate the names that all of them share, and its `Event` the serde impls.
///
/// Call it at the crate's root with the type that implements [`Provider`](crate::Provider), as in
/// `provider_api!(Acme)`, and once in each of the crate's public modules `event`, `signature` and
/// `client`, as in `provider_api!(crate::Acme, mod client)`. The crate has an `Event` with a `json`
/// method, a `Client`, and the features of this crate under the same names.
#[macro_export]
macro_rules! provider_api {
    ($provider:ty, mod event) => {
        pub use $crate::{
            Stage, Summary,
            json::{Layout, ParseError},
        };
    };

    ($provider:ty, mod signature) => {
        pub use $crate::{
            Clock, SecretError,
            signature::{AuthError, Headers},
        };

        /// Signs deliveries as the provider does.
        pub type Signer = $crate::signature::Signer<$provider>;
    };

    ($provider:ty, mod client) => {
        pub use $crate::client::{DeliveryInfo, EndpointInfo, Page};

        /// Sets up a [`Client`].
        pub type ClientBuilder = $crate::client::ClientBuilder<$provider, Client>;
        /// A request to a route that the client does not model.
        pub type Request<'a> = $crate::client::Request<'a, $provider>;
    };

    ($provider:ident) => {
        pub use $crate::{
            Identity, generic, http,
            jiff::{self, Timestamp},
            json::RawJson,
            payment::Change,
            rust_decimal::Decimal,
            signature::VerifyError,
        };

        /// Checks that a request comes from the provider, and reads its event.
        pub type Verifier = $crate::signature::Verifier<$provider>;
        /// A request whose signature was checked.
        pub type Delivery<'a> = $crate::signature::Delivery<'a, $provider>;
        /// An endpoint's signing secret.
        pub type Secret = $crate::Secret<$provider>;

        #[cfg(feature = "__client")]
        pub use $crate::client::{
            Attempt, Authenticator, Cursor, Endpoints, Error, ErrorKind, Listing, Retry,
            async_trait, reqwest,
        };
        /// An endpoint's id and its one-time secret.
        #[cfg(feature = "__client")]
        pub type Created = $crate::client::Created<$provider>;
        /// What [`Endpoints::ensure_endpoint`] found or did.
        #[cfg(feature = "__client")]
        pub type Ensured = $crate::client::Ensured<$provider>;

        /// An axum extractor of a verified event, for those who bring their own queue.
        #[cfg(feature = "axum")]
        pub type Verified = $crate::receiver::Verified<$provider>;

        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        pub use $crate::{
            inbox::{self, HandlerError, Inbox, Payment, Worker, sqlx},
            metrics,
        };
        /// Verifies a delivery, commits it to the inbox, and only then answers 200.
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        pub type Receiver = $crate::receiver::Receiver<$provider>;
        /// A stored event, as a handler gets it.
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        pub type Job = $crate::inbox::Job<$provider>;
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        $crate::__private::inventory::submit! { <$provider as $crate::inbox::Feed>::READER }

        #[cfg(all(feature = "__client", any(feature = "sqlite", feature = "postgres")))]
        pub use $crate::{
            source::{self, StoreKey},
            webhooks::{self, Webhooks, WebhooksError},
        };
        /// One account, as [`Webhooks`] looks after it.
        #[cfg(all(feature = "__client", any(feature = "sqlite", feature = "postgres")))]
        pub type Source = $crate::webhooks::Source<$provider>;

        /// What a request is answered with.
        #[cfg(any(feature = "axum", feature = "sqlite", feature = "postgres"))]
        pub mod receiver {
            pub use $crate::receiver::Rejection;
            #[cfg(any(feature = "sqlite", feature = "postgres"))]
            pub use $crate::receiver::{Polled, Reply};
        }

        /// What is known of a payment: from its events, and from your application.
        pub mod payment {
            #[cfg(any(feature = "sqlite", feature = "postgres"))]
            pub use $crate::inbox::AnyWatch;
            pub use $crate::payment::Fact;

            /// A payment that you expect, from [`watch`](super::watch).
            #[cfg(any(feature = "sqlite", feature = "postgres"))]
            pub type Watch = $crate::inbox::Watch<super::$provider>;
            /// What you found out about a payment by yourself.
            #[cfg(any(feature = "sqlite", feature = "postgres"))]
            pub type Report = $crate::inbox::Report<super::$provider>;
        }

        impl Event {
            /// The type, resource, reference and stage, in the shape that all providers share.
            pub fn summary(&self) -> $crate::Summary<'_> {
                <$provider as $crate::Provider>::summarize(self)
            }
        }

        const _: () = {
            use $crate::__private::serde::{Deserialize, Deserializer, Serialize, Serializer, de};

            /// Writes the JSON that was authenticated, not the typed fields.
            impl Serialize for Event {
                fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    self.json().serialize(serializer)
                }
            }

            /// Reads an event back from your own queue. This checks no signature: never use it
            /// on a request.
            impl<'de> Deserialize<'de> for Event {
                fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    let json = RawJson::deserialize(deserializer)?;
                    // See `RawJson` for when an event is written as a string.
                    let quoted = json.parse::<String>();
                    let json = quoted.as_deref().unwrap_or(json.as_str());
                    <$provider as $crate::Provider>::parse(json).map_err(de::Error::custom)
                }
            }
        };
    };
}

/// Has `Webhooks::from_env` serve a provider through `$client::from_env` when `$variable` is set.
#[cfg(all(feature = "__client", feature = "__inbox"))]
#[macro_export]
macro_rules! register_account {
    ($client:ty, $variable:literal) => {
        $crate::__private::inventory::submit! {
            $crate::source::Registration(|builder| builder.provider_from_env($variable, <$client>::from_env))
        }
    };
}
