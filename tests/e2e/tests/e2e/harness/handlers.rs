//! The generated traits, all implemented by [`Puppet`].

use gavotte::{Batch, Call, Input, Never, Reconcile, Step, Tx, decline, pending, refused};
use gavotte_e2e::{brief, capped, flow, nap, next, remote, solo, timed};

use super::puppet::Turn;
use super::{Act, Did, NoCredit, NoStock, Puppet, did};

/// An event, made from the act that answers with it.
trait Scripted {
    fn of(step: &str, act: &Act) -> Self;
}

macro_rules! scripted {
    ($($event:ty = |$step:pat_param, $act:pat_param| $value:expr;)*) => {
        $(impl Scripted for $event {
            fn of($step: &str, $act: &Act) -> Self {
                $value
            }
        })*
    };
}

scripted! {
    () = |_, _| {};
    Never = |step, _| panic!("`{step}` cannot decline");
    NoStock = |_, _| NoStock { missing: 3 };
    next::types::Did = |step, _| Self { what: step.into() };
    Option<Did> = |step, act| (!matches!(act, Act::Skip)).then(|| did(step));
    Did = |step, act| match act {
        Act::Long(bytes) => did(&"x".repeat(*bytes)),
        _ => did(step),
    };
    flow::LeftDeclined = |step, act| match act {
        Act::DeclineOtherwise => NoCredit { missing: 3 }.into(),
        _ => NoStock::of(step, act).into(),
    };
}

fn answer<T: Scripted, D: Scripted>(step: &str, act: Act) -> Step<T, D> {
    match act {
        Act::Decline | Act::DeclineOtherwise => decline(D::of(step, &act)),
        Act::Refuse => refused("the script says to refuse", None),
        Act::Pending => pending(),
        _ => Ok(T::of(step, &act)),
    }
}

macro_rules! handlers {
    ($($service:path { $($kind:ident $step:ident($context:ty, $input:ty);)* })*) => {
        $(impl $service for Puppet {
            $(async fn $step(
                &self,
                context: &mut $context,
                saga: $input,
            ) -> Step<<$input as Input>::Done, <$input as Input>::Declined> {
                let turn = Turn::new(stringify!($step), saga.id.clone(), saga);
                answer(stringify!($step), self.$kind(context, turn).await?)
            })*
        })*
    };
}

handlers! {
    flow::Depot {
        local left(Tx, flow::Left);
        local undo_left(Tx, flow::UndoLeft);
        local pay(Tx, flow::Pay);
        local ship(Tx, flow::Ship);
    }
    flow::Shop {
        local right(Tx, flow::Right);
        local undo_right(Tx, flow::UndoRight);
        local thank(Tx, flow::Thank);
        local warn(Tx, flow::Warn);
        local close(Tx, flow::Close);
    }
    solo::Depot { local work(Tx, solo::Work); }
    next::solo::Depot { local work(Tx, next::solo::Work); local extra(Tx, next::solo::Extra); }
    nap::Depot { local doze(Tx, nap::Doze); }
    timed::Shop { local hold(Tx, timed::Hold); local release(Tx, timed::Release); }
    timed::Depot { local hurry(Tx, timed::Hurry); }
    capped::Shop { local hold(Tx, capped::Hold); local release(Tx, capped::Release); }
    capped::Depot { local dawdle(Tx, capped::Dawdle); }
    remote::Shop { external book(Call, remote::Book); external unbook(Call, remote::Unbook); }
    remote::Depot { local confirm(Tx, remote::Confirm); }
    brief::Shop { external ask(Call, brief::Ask); external retract(Call, brief::Retract); }
}

impl solo::DepotBatch for Puppet {
    async fn work(&self, tx: &mut Tx, sagas: Vec<solo::Work>) -> Batch<Did, NoStock> {
        let mut results = Vec::new();
        for saga in sagas {
            results.push((saga.id.clone(), solo::Depot::work(self, tx, saga).await));
        }
        Ok(results)
    }
}

/// [`Act::Skip`] says that the call never happened.
impl Reconcile<remote::Book> for Puppet {
    async fn reconcile(&self, _: &mut Call, saga: remote::Book) -> Step<Option<Did>, NoStock> {
        answer("reconcile", self.next_act(&Turn::new("reconcile", saga.id.clone(), saga)).await)
    }
}
