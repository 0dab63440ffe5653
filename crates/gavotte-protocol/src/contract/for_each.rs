//! Finds the event whose array a `for_each` step runs over.

use super::draft::{At, Draft};
use super::faults::Faults;
use super::graph::Graph;
use super::names::{is_avro_word, short};
use super::{ForEach, StepId, When};
use crate::Diagnostic;

/// The `for_each` of the step at `index`, if it has a valid one.
pub(super) fn resolve(
    draft: &Draft,
    graph: &Graph,
    index: usize,
    faults: &mut Faults,
) -> Option<ForEach> {
    let step = draft.step(index);
    let At { value: text, line } = step.for_each.as_ref()?;
    let mut refuse = |cause: String, remedy: &str| {
        faults.add(*line, cause, remedy);
        None
    };
    if step.pivot.value {
        return refuse(
            format!("the pivot {} has a `for_each`", step.quoted()),
            "handle all the items in one step: the point of no return is one verdict",
        );
    }
    let Some((event, field)) = text.rsplit_once('.').filter(|(_, field)| is_avro_word(field))
    else {
        return refuse(
            format!("`for_each` cannot be {}", Diagnostic::quote(text)),
            r#"name an event and its array field, such as `for_each = "OrderPlaced.items"`"#,
        );
    };

    let quoted = Diagnostic::quote(event);
    let matches = |name: &str| name == event || short(name) == event;
    let is_earlier = |other: usize| match step.when {
        None => graph.precedes(other, index),
        Some(When::Completed) => draft.step(other).when.is_none(),
        Some(When::Aborted | When::Compensated) => false,
    };
    let mut usable = vec![(None, draft.starts.value.as_str())];
    for (id, other) in (0..).map(StepId).zip(draft.steps()) {
        if is_earlier(id.index()) && other.for_each.is_none() {
            usable.push((Some(id), &other.done.value));
        }
    }
    let mut sources = usable.iter().filter(|(_, name)| matches(name));
    match (sources.next(), sources.next()) {
        (Some(&(source, _)), None) => return Some(ForEach { source, field: field.to_owned() }),
        (Some(_), Some(_)) => {
            return refuse(
                format!("`for_each` is ambiguous: {quoted} occurs more than once before this step"),
                "give the step that holds the array an event of its own",
            );
        }
        (None, _) => {}
    }

    let emitter = draft.steps().enumerate().find(|(_, other)| matches(&other.done.value));
    let Some((emitter, other)) = emitter else {
        let known: Vec<&str> = usable.iter().map(|&(_, name)| name).collect();
        let cause = format!("`for_each` names {quoted}, which is no start or `done` event");
        faults.add_unknown(*line, cause, event, &known);
        return None;
    };
    let origin = format!("`for_each` names {quoted} of step {}", other.quoted());
    if is_earlier(emitter) {
        refuse(format!("{origin}, which is itself `for_each`"), "use an event that occurs once")
    } else if step.when.is_some() {
        refuse(
            format!("{origin}, which may not have run before this follow-up"),
            "use an array of the start event",
        )
    } else if graph.complete {
        refuse(
            format!("{origin}, which is not before this step"),
            "add that step to `after`, or use an earlier event",
        )
    } else {
        None
    }
}
