//! `dispatch` registers parcels with their carriers, and removes them again.

use std::time::Duration;

use axum::Router;
use gavotte::{Call, Reconcile, Service, Step, Undo, pending};
use gavotte_schemas::parcel::{
    self, Carrier, ConfirmParcel, ParcelConfirmed, ParcelRefused, ParcelRegistered, RegisterParcel,
    RemoveParcel,
};

use crate::carriers::{Carriers, Confirmation, never_declines};
use crate::contracts::Registration;
use crate::providers::{ATTEMPT_LIMIT, CONCURRENCY, Providers, setting};
use crate::webhook;

struct Dispatch {
    carriers: Carriers,
    /// Where Comet reaches [`webhook`].
    callback: String,
}

pub(crate) async fn join(service: &mut Service, providers: &Providers) -> anyhow::Result<Router> {
    let callback = setting("PARCELS_WEBHOOK_URL")?;
    let handlers = parcel::dispatch(Dispatch { carriers: Carriers::new(providers)?, callback })
        // One of the carriers has no keys, so the runtime must never repeat a call by itself.
        .not_idempotent::<RegisterParcel>()
        .reconcile::<RegisterParcel>()
        .time_limit::<RegisterParcel>(ATTEMPT_LIMIT)
        .concurrency::<RegisterParcel>(CONCURRENCY)
        .time_limit::<RemoveParcel>(ATTEMPT_LIMIT)
        .concurrency::<RemoveParcel>(CONCURRENCY)
        // Short enough to try again within the step's deadline after a crash.
        .time_limit::<ConfirmParcel>(Duration::from_secs(5))
        .concurrency::<ConfirmParcel>(CONCURRENCY);
    service.serve(handlers).await?;
    Ok(webhook::routes(service.completions(), &setting("PARCELS_WEBHOOK_SECRET")?))
}

fn registration(call: &Call, saga: RegisterParcel) -> (Carrier, Registration) {
    let RegisterParcel { id, parcel_submitted: parcel, route_chosen, .. } = saga;
    (route_chosen.carrier, Registration { key: call.key().to_owned(), id, parcel })
}

impl parcel::Dispatch for Dispatch {
    async fn register_parcel(
        &self,
        call: &mut Call,
        saga: RegisterParcel,
    ) -> Step<ParcelRegistered, ParcelRefused> {
        let (carrier, registration) = registration(call, saga);
        Ok(self.carriers.register(carrier, call, &registration).await?.into())
    }

    /// It goes by our key, never by the tracking number, so it works the same whether
    /// `saga.parcel_registered` is `Done` or `Unknown`.
    async fn remove_parcel(&self, call: &mut Call, saga: RemoveParcel) -> Undo {
        let remove = self.carriers.removal(saga.route_chosen.carrier);
        never_declines(remove.call(&call.forward_key().to_owned()).await)
    }

    async fn confirm_parcel(
        &self,
        call: &mut Call,
        saga: ConfirmParcel,
    ) -> Step<Option<ParcelConfirmed>, ParcelRefused> {
        if saga.route_chosen.carrier != Carrier::Comet {
            return Ok(None);
        }
        let confirmation = Confirmation {
            tracking: saga.parcel_registered.tracking,
            callback: self.callback.clone(),
            correlation: call.key().to_owned(),
        };
        never_declines(self.carriers.comet.confirm.call(&confirmation).await)?;
        pending()
    }
}

impl Reconcile<RegisterParcel> for Dispatch {
    async fn reconcile(
        &self,
        call: &mut Call,
        saga: RegisterParcel,
    ) -> Step<Option<ParcelRegistered>, ParcelRefused> {
        let (carrier, registration) = registration(call, saga);
        Ok(self.carriers.recover(carrier, call, &registration).await?.map(Into::into))
    }
}
