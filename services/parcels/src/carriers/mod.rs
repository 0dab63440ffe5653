//! Three carriers' habits, behind one set of operations.

mod acorn;
mod bramble;
mod comet;

use gavotte::{Call, Step, answer};
use gavotte_calls::{Outcome, Provider, ProviderError, Reply, Request};
use gavotte_schemas::parcel::{Carrier, ParcelRefused};

use self::acorn::Acorn;
use self::bramble::Bramble;
use self::comet::Comet;
pub(crate) use self::comet::Confirmation;
use crate::contracts::{Label, Registration, Remove, Tariffs};
use crate::providers::Providers;

pub(crate) const ALL: [Carrier; 3] = [Carrier::Acorn, Carrier::Bramble, Carrier::Comet];

pub(crate) fn name(carrier: Carrier) -> &'static str {
    match carrier {
        Carrier::Acorn => "acorn",
        Carrier::Bramble => "bramble",
        Carrier::Comet => "comet",
    }
}

pub(crate) struct Carriers {
    acorn: Acorn,
    bramble: Bramble,
    pub(crate) comet: Comet,
}

impl Carriers {
    pub(crate) fn new(providers: &Providers) -> Result<Self, ProviderError> {
        Ok(Self {
            acorn: Acorn::new(&providers.connect(name(Carrier::Acorn))?),
            bramble: Bramble::new(&providers.connect(name(Carrier::Bramble))?),
            comet: Comet::new(&providers.connect(name(Carrier::Comet))?),
        })
    }

    pub(crate) fn tariffs(&self, carrier: Carrier) -> &Tariffs {
        match carrier {
            Carrier::Acorn => &self.acorn.tariffs,
            Carrier::Bramble => &self.bramble.tariffs,
            Carrier::Comet => &self.comet.tariffs,
        }
    }

    pub(crate) async fn register(
        &self,
        carrier: Carrier,
        call: &Call,
        registration: &Registration,
    ) -> Step<Label, ParcelRefused> {
        match carrier {
            Carrier::Acorn => answer(self.acorn.register.call(registration).await),
            Carrier::Bramble => self.bramble.register(call, registration).await,
            Carrier::Comet => answer(self.comet.book.call(registration).await),
        }
    }

    /// Learns what came of a registration whose answer was lost. `None` if nothing is left of it.
    pub(crate) async fn recover(
        &self,
        carrier: Carrier,
        call: &Call,
        registration: &Registration,
    ) -> Step<Option<Label>, ParcelRefused> {
        match carrier {
            Carrier::Bramble => self.bramble.recover(&registration.key).await,
            // Under an idempotency key, the way to ask is to send it again. A look-up could say
            // "nothing" just before a slow call lands, and then no undo would void the key.
            Carrier::Acorn | Carrier::Comet => {
                self.register(carrier, call, registration).await.map(Some)
            }
        }
    }

    pub(crate) fn removal(&self, carrier: Carrier) -> &Remove {
        match carrier {
            Carrier::Acorn => &self.acorn.void,
            Carrier::Bramble => &self.bramble.delete_all,
            Carrier::Comet => &self.comet.void,
        }
    }
}

/// The two JSON carriers publish their tariffs alike.
fn json_tariffs(carrier: &Provider) -> Tariffs {
    carrier
        .endpoint("tariff", |country| Request::get("tariffs").segment(country))
        .idempotent()
        .done("tariff", 200, |reply: &Reply| reply.json().map(Some))
        .done("not_served", 204, |_| Ok(None))
}

/// [`answer`] for an endpoint that has no decline case, in a step of any kind.
pub(crate) fn never_declines<T, D>(outcome: Outcome<T>) -> Step<T, D> {
    answer(outcome.map_decline(|never| -> D { match never {} }))
}
