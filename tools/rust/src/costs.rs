use crate::sys;

/// What a call would do.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Costs {
    /// What all steps execute.
    pub flops: f64,
    /// What all steps must read and write.
    pub bytes: f64,
    /// Those of the program as written, with every element of every tensor computed.
    pub dense_flops: f64,
    /// The memory that it needs beside its inputs and outputs.
    pub workspace_bytes: usize,
    /// In the order in which they are taken.
    pub steps: Vec<StepCost>,
    /// Those of linear algebra that it uses, each as a sentence that says why.
    pub identities: Vec<String>,
}

/// One step of a call.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepCost {
    /// How it is taken.
    pub kind: StepKind,
    /// What it computes.
    pub name: String,
    /// Why it goes this way.
    pub reason: String,
    /// What it executes.
    pub flops: f64,
    /// What it must read and write.
    pub bytes: f64,
}

/// How a step is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StepKind {
    /// By a generated kernel.
    Kernel = 0,
    /// By BLAS or LAPACK.
    Library = 1,
    /// It sets memory to zero.
    Fill = 2,
    /// It looks for a fault in the data.
    Check = 3,
    /// In a way that is newer than this crate.
    Other = -1,
}

impl Costs {
    /// # Safety
    /// `costs` is what `tensorc_explain` gave.
    pub(crate) unsafe fn copy_of(costs: &sys::Costs) -> Self {
        let kinds = [StepKind::Kernel, StepKind::Library, StepKind::Fill, StepKind::Check];
        // SAFETY: It owns all that it points to.
        unsafe {
            let steps = sys::array(costs.steps, costs.step_count).iter().map(|&step| &*step).map(|step| StepCost {
                kind: kinds.into_iter().find(|&kind| kind as i32 == step.kind).unwrap_or(StepKind::Other),
                name: sys::string(step.name),
                reason: sys::string(step.reason),
                flops: step.flops,
                bytes: step.bytes,
            });
            let identities = sys::array(costs.identities, costs.identity_count).iter().map(|&text| sys::string(text));
            Self {
                flops: costs.flops,
                bytes: costs.bytes,
                dense_flops: costs.dense_flops,
                workspace_bytes: costs.workspace_bytes,
                steps: steps.collect(),
                identities: identities.collect(),
            }
        }
    }
}
