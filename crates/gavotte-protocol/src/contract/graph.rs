//! The order of the steps: who waits for whom, and where each stands relative to the pivot.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::Phase;
use super::draft::{At, Draft, StepDraft};
use super::faults::Faults;
use crate::Diagnostic;

/// Steps are indices into the draft.
pub(super) struct Graph {
    pub parents: Vec<BTreeSet<usize>>,
    /// For each step, its ancestors, each with the step through which the search reached it.
    pub ancestors: Vec<HashMap<usize, usize>>,
    /// Whether every `after` was understood. If not, a missing path proves nothing.
    pub complete: bool,
}

impl Graph {
    pub(super) fn new(draft: &Draft, faults: &mut Faults) -> Self {
        let mut graph = Self { parents: Vec::new(), ancestors: Vec::new(), complete: true };
        let names: Vec<&str> = draft.steps().map(|step| step.name.value.as_str()).collect();
        for step in &draft.steps.value {
            let parents = graph.resolve(draft, &names, step, faults);
            graph.parents.push(parents);
        }
        graph.ancestors = (0..names.len()).map(|step| graph.search_from(step)).collect();
        graph.refuse_cycles(draft, faults);
        graph
    }

    /// Whether `later` waits for `earlier`, directly or not.
    pub(super) fn precedes(&self, earlier: usize, later: usize) -> bool {
        self.ancestors[later].contains_key(&earlier)
    }

    fn resolve(
        &mut self,
        draft: &Draft,
        names: &[&str],
        At { value: step, line }: &At<StepDraft>,
        faults: &mut Faults,
    ) -> BTreeSet<usize> {
        let name = step.quoted();
        let mut parents = BTreeSet::new();
        let after = match (&step.after, step.when) {
            (Some(after), None) => after,
            (None, Some(_)) => return parents,
            (Some(after), Some(_)) => {
                let remedy = "remove `after`: a follow-up runs when its `when` comes true";
                faults.add(after.line, format!("follow-up {name} has an `after`"), remedy);
                return parents;
            }
            (None, None) => {
                let remedy =
                    "list the steps that it waits for, or say `after = []` to run it first";
                faults.add(*line, format!("step {name} has no `after`"), remedy);
                self.complete = false;
                return parents;
            }
        };
        self.complete &= after.line.is_some();
        for At { value: parent, line } in &after.value {
            let quoted = Diagnostic::quote(parent);
            match names.iter().position(|name| name == parent) {
                Some(index) if draft.step(index).when.is_some() => {
                    let cause = format!("step {name} waits for {quoted}, which is a follow-up");
                    faults.add(
                        *line,
                        cause,
                        "remove it from `after`: no step waits for a follow-up",
                    );
                    self.complete = false;
                }
                Some(index) => {
                    if !parents.insert(index) {
                        let cause = format!("step {name} waits for {quoted} twice");
                        faults.add(*line, cause, "remove one");
                    }
                }
                None => {
                    let cause = format!("step {name} waits for the unknown step {quoted}");
                    faults.add_unknown(*line, cause, parent, names);
                    self.complete = false;
                }
            }
        }
        parents
    }

    /// Breadth first, so that a cycle is reported by its shortest path.
    fn search_from(&self, step: usize) -> HashMap<usize, usize> {
        let mut reached = HashMap::new();
        let mut seen = vec![false; self.parents.len()];
        let mut queue = VecDeque::from([step]);
        while let Some(child) = queue.pop_front() {
            for &parent in &self.parents[child] {
                if !std::mem::replace(&mut seen[parent], true) {
                    reached.insert(parent, child);
                    queue.push_back(parent);
                }
            }
        }
        reached
    }

    fn refuse_cycles(&self, draft: &Draft, faults: &mut Faults) {
        for (index, step) in draft.steps().enumerate() {
            let entangled = |other| self.precedes(other, index) && self.precedes(index, other);
            // Each knot is reported once, at its first step.
            if !entangled(index) || (0..index).any(entangled) {
                continue;
            }
            let mut path = vec![step.quoted()];
            let mut at = index;
            loop {
                at = self.ancestors[index][&at];
                path.push(draft.step(at).quoted());
                if at == index {
                    break;
                }
            }
            path.reverse();
            faults.add(
                step.after.as_ref().and_then(|after| after.line),
                format!("the steps form a cycle: {}", path.join(" waits for ")),
                "remove one of these from its `after`",
            );
        }
    }

    /// Each step's phase, or `None` where a fault leaves it open.
    pub(super) fn phases(&self, draft: &Draft, faults: &mut Faults) -> Vec<Option<Phase>> {
        let pivots = pivots(draft, faults);
        let pivots_known = draft.steps().all(|step| step.pivot.line.is_some());
        let phase = |(index, step): (usize, &StepDraft)| match (step.when, pivots.as_slice()) {
            (Some(when), _) => Some(Phase::FollowUp(when)),
            _ if pivots.contains(&index) => Some(Phase::Pivot),
            (None, []) if pivots_known => Some(Phase::BeforePivot),
            (None, &[pivot]) => match (self.precedes(index, pivot), self.precedes(pivot, index)) {
                (true, false) => Some(Phase::BeforePivot),
                (false, true) => Some(Phase::AfterPivot),
                (false, false) if self.complete => {
                    let (name, pivot) = (step.quoted(), draft.step(pivot).quoted());
                    faults.add(
                        step.after.as_ref().and_then(|after| after.line),
                        format!("step {name} is neither before nor after the pivot {pivot}"),
                        format!("add {name} to the `after` of {pivot}, or the other way round"),
                    );
                    None
                }
                _ => None,
            },
            _ => None,
        };
        draft.steps().enumerate().map(phase).collect()
    }
}

/// The steps that claim to be the pivot. Refuses all but the first.
fn pivots(draft: &Draft, faults: &mut Faults) -> Vec<usize> {
    let mut pivots = Vec::new();
    for (index, step) in draft.steps().enumerate().filter(|(_, step)| step.pivot.value) {
        let name = step.quoted();
        if step.when.is_some() {
            let cause = format!("follow-up {name} is a pivot");
            faults.add(step.pivot.line, cause, "remove `pivot`: a follow-up decides no outcome");
            continue;
        }
        if let Some(&first) = pivots.first() {
            faults.add(
                step.pivot.line,
                format!("step {name} is a second pivot, besides {}", draft.step(first).quoted()),
                "keep `pivot` only on the first step that cannot be undone",
            );
        }
        pivots.push(index);
    }
    pivots
}
