//! Reads an event's `data`, before its type says what is required of it.

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;
use webhook_core::provider::json::{self, Lenient, ParseError, RawJson, field};

use crate::{
    Centavos, Timestamp,
    event::{
        Charge, ChargeId, ChargeStatus, Currency, Customer, Metadata, PaymentMethod, Withdrawal,
    },
};

/// A charge's fields, among which are all of a withdrawal's.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
pub(crate) struct Fields {
    pub(crate) id: Lenient<ChargeId>,
    status: Lenient<ChargeStatus>,
    #[serde(deserialize_with = "centavos")]
    amount: Lenient<Centavos>,
    currency: Lenient<Currency>,
    payment_method: Lenient<PaymentMethod>,
    #[serde(deserialize_with = "field::optional_text")]
    description: Option<String>,
    #[serde(deserialize_with = "field::optional_text")]
    reference: Option<String>,
    #[serde(deserialize_with = "field::object")]
    customer: Lenient<Customer>,
    #[serde(deserialize_with = "centavos")]
    fee_amount: Lenient<Centavos>,
    #[serde(deserialize_with = "centavos")]
    net_amount: Lenient<Centavos>,
    available_at: Lenient<Timestamp>,
    paid_at: Lenient<Timestamp>,
}

impl Fields {
    pub(crate) fn into_charge(self, metadata: Metadata) -> Result<Charge, ParseError> {
        Ok(Charge {
            id: self.id.required("id", "a string")?,
            status: self.status.required("status", "a string")?,
            amount: self.amount.required("amount", "a whole number of centavos")?,
            currency: self.currency.optional(),
            payment_method: self.payment_method.optional(),
            description: self.description,
            reference: self.reference,
            customer: self.customer.optional(),
            fee_amount: self.fee_amount.optional(),
            net_amount: self.net_amount.optional(),
            available_at: self.available_at.optional(),
            paid_at: self.paid_at.optional(),
            metadata,
        })
    }

    pub(crate) fn into_withdrawal(self) -> Withdrawal {
        Withdrawal {
            id: self.id.optional().map(|id| id.as_str().into()),
            status: self.status.optional().map(|status| status.as_str().into()),
            amount: self.amount.optional(),
            currency: self.currency.optional(),
            reference: self.reference,
        }
    }
}

impl<'de> Deserialize<'de> for Charge {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = RawJson::deserialize(deserializer)?;
        json::parse_event::<Fields>(json.as_str())
            .and_then(|fields| fields.into_charge(Metadata::within(&json, &["metadata"])))
            .map_err(D::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Withdrawal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = RawJson::deserialize(deserializer)?;
        json::parse_event(json.as_str()).map(Fields::into_withdrawal).map_err(D::Error::custom)
    }
}

fn centavos<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Lenient<Centavos>, D::Error> {
    let json = <&RawValue>::deserialize(deserializer)?.get();
    Ok(match json.trim_matches('"').parse().ok().or_else(|| whole_float(json)) {
        Some(amount) => Lenient::Read(Centavos(amount)),
        None if json == "null" => Lenient::Missing,
        None => Lenient::Odd,
    })
}

/// `5990.0` is an integer that passed through a float. `59.00` and `"59.0"` may well be reais.
fn whole_float(json: &str) -> Option<i64> {
    let number = field::exact_decimal(json).filter(|_| !json.starts_with('"'))?;
    number.try_into().ok().filter(|_| number.is_integer() && number.scale() <= 1)
}
