//! The charges and withdrawals that events carry.

use std::fmt;

use serde::{Deserialize, Serialize};
use webhook_core::provider::{id, json::field, open_enum};

use crate::{Decimal, Timestamp, event::Metadata};

id! {
    /// The id of a charge, such as `ch_9f2a71c4e8b35d06a147`.
    ChargeId;
    /// The id of a withdrawal.
    WithdrawalId;
}

open_enum! {
    /// A charge's status. All but `paid` are inferred from the names of the events.
    ChargeStatus {
        Processing = "processing",
        Authorized = "authorized",
        Refused = "refused",
        Failed = "failed",
        Paid = "paid",
        Disputed = "disputed",
        Refunded = "refunded",
        Chargeback = "chargeback",
    }
}

open_enum! {
    /// A withdrawal's status, inferred from the names of the events.
    WithdrawalStatus {
        Paid = "paid",
        Failed = "failed",
        Rejected = "rejected",
    }
}

open_enum! {
    /// How a charge is paid. Novex also takes cards, under a name that it does not publish.
    PaymentMethod {
        Pix = "pix",
    }
}

open_enum! {
    /// The currency of an amount.
    Currency {
        Brl = "BRL",
    }
}

/// An amount in hundredths of the currency's unit (inferred). It displays as `129.90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Centavos(pub i64);

impl Centavos {
    /// The amount in whole units, exactly.
    pub fn to_decimal(self) -> Decimal {
        Decimal::new(self.0, 2)
    }
}

impl From<Centavos> for Decimal {
    fn from(amount: Centavos) -> Self {
        amount.to_decimal()
    }
}

impl fmt::Display for Centavos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_decimal().fmt(f)
    }
}

/// A request for a customer's payment.
///
/// Only its id, status and amount must be readable. Any other field that has an odd value is `None`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Charge {
    /// The charge's id.
    pub id: ChargeId,
    /// The charge's status.
    pub status: ChargeStatus,
    /// What the customer pays.
    pub amount: Centavos,
    /// The currency of the amounts.
    pub currency: Option<Currency>,
    /// How the customer pays.
    pub payment_method: Option<PaymentMethod>,
    /// Your description of the charge.
    pub description: Option<String>,
    /// Your own reference, such as an order number.
    pub reference: Option<String>,
    /// Who pays.
    pub customer: Option<Customer>,
    /// What Novex keeps.
    pub fee_amount: Option<Centavos>,
    /// What you receive.
    pub net_amount: Option<Centavos>,
    /// When the money can be withdrawn.
    pub available_at: Option<Timestamp>,
    /// When the charge was paid.
    pub paid_at: Option<Timestamp>,
    /// What you attached to the charge.
    pub metadata: Metadata,
}

/// Who pays a charge. These are personal data, so `Debug` hides them.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, expecting = "a customer")]
#[non_exhaustive]
pub struct Customer {
    /// The customer's name.
    #[serde(deserialize_with = "field::optional_text")]
    pub name: Option<String>,
    /// The customer's e-mail address.
    #[serde(deserialize_with = "field::optional_text")]
    pub email: Option<String>,
    /// The customer's tax number.
    #[serde(deserialize_with = "field::optional_text")]
    pub document: Option<String>,
}

impl fmt::Debug for Customer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Customer").finish_non_exhaustive()
    }
}

/// A transfer out of your balance. Novex does not publish this object, so every field is inferred;
/// one that is absent or has another type is `None`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Withdrawal {
    /// The withdrawal's id.
    pub id: Option<WithdrawalId>,
    /// The withdrawal's status.
    pub status: Option<WithdrawalStatus>,
    /// What is transferred.
    pub amount: Option<Centavos>,
    /// The currency of the amount.
    pub currency: Option<Currency>,
    /// Your own reference.
    pub reference: Option<String>,
}
