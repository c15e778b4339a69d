//! Optimizer steps. The output is the new weight, and the states among the inputs are updated in place.
//!
//! kernels/rules.rs has the arithmetic. This file declares the steps in which each element is on its own.

mod by_norm;
mod forms;
mod settings;
mod update;

use forms::{Names, several, single};
use settings::*;

use super::Registry;
use super::operator::{Input, input};
use super::parameters::Parameters;
use crate::error::ensure;
use crate::kernels::{Rule, Step};
use crate::ndarray::StorageType;

const MOM: Input = input("mom", "The last step, which is updated.");
const MEAN: Input = input("mean", "The moving mean of the gradient, which is updated.");
const VAR: Input = input("var", "The moving mean of the squared gradient, which is updated.");
const HISTORY: Input = input("history", "The sum of the squared gradients, which is updated.");

pub fn declare(ops: &mut Registry) {
    let sgd = ["sgd_update _sparse_sgd_update", "mp_sgd_update"];
    declare_sgd(ops, sgd, "A step of gradient descent.", &[], |()| Rule::Sgd {});
    let with_momentum = ["sgd_mom_update _sparse_sgd_mom_update", "mp_sgd_mom_update"];
    declare_sgd(ops, with_momentum, "A step of gradient descent with momentum.", &[MOM], |own: &Momentum| {
        Rule::SgdMomentum { momentum: own.momentum.into() }
    });

    for name in ["nag_mom_update", "mp_nag_mom_update"] {
        single(ops, Names(name, "A step with Nesterov's momentum."), &[MOM])
            .run(|nag: &Single<Momentum>| Ok(nag.step(Rule::Nag { momentum: nag.rule.momentum.into() })));
    }

    for name in ["_mxnet1_nag_mom_update", "_mxnet1_mp_nag_mom_update"] {
        single(ops, Names(name, "MXNet 1.x's `nag_mom_update`."), &[MOM]).run(|nag: &Single<Momentum>| {
            Ok(nag.step(Rule::Mxnet1Nag { momentum: nag.rule.momentum.into(), decay: nag.wd.into() }))
        });
    }

    let kept = |lr: f32, wd: f32| 1.0 - f64::from(lr) * f64::from(wd);
    single(ops, Names("signsgd_update", "A step by the sign of the gradient."), &[]).run(move |sign: &Single<()>| {
        Ok(Gradient::UNCHANGED.step(Rule::SignSgd { kept: kept(sign.lr, sign.wd) }, sign.lr, 0.0))
    });
    single(ops, Names("signum_update", "A step by the sign of the momentum."), &[MOM]).run(
        move |Signum { step, wd_lh }| {
            Ok(step.step(Rule::Signum { momentum: step.rule.momentum.into(), kept: kept(step.lr, *wd_lh) }))
        },
    );

    declare_adam(ops);
    declare_adagrad(ops);
    declare_rmsprop(ops);
    declare_ftrl_and_ftml(ops);
    by_norm::declare(ops);
}

/// One rule, for one weight and for several, each with and without a master copy.
fn declare_sgd<R: Parameters + 'static>(
    ops: &mut Registry,
    names: [&'static str; 2],
    about: &str,
    states: &[Input],
    rule: fn(&R) -> Rule,
) {
    for name in names {
        single(ops, Names(name, about), states).run_maybe_lazily(move |maybe: &MaybeLazy<R>, _| {
            Ok((maybe.step.step(rule(&maybe.step.rule)), maybe.lazy_update))
        });
    }
    for name in names.map(super::declaration::first_name) {
        let about = &format!("`{name}` for several weights.");
        several(ops, Names(&format!("multi_{name}"), about), states.len(), &[]).run_for_each_weight(
            |multi: &Multi<R>| {
                let lists = [("lrs", multi.lrs.len()), ("wds", multi.wds.len())];
                one_for_each(("num_weights", multi.shared.num_weights), &lists)
            },
            move |Multi { lrs, wds, shared }, i, _| Some(shared.gradient.step(rule(&shared.rule), lrs[i], wds[i])),
        );
        let name = &format!("preloaded_multi_{name}");
        several(ops, Names(name, about), states.len(), &[forms::LRS, forms::WDS]).run_for_each_weight(
            |shared: &Preloaded<R>| Ok(shared.num_weights),
            move |shared, i, read| Some(shared.gradient.step(rule(&shared.rule), read[0][i], read[1][i])),
        );
    }
}

fn declare_adam(ops: &mut Registry) {
    let adam = |maybe: &MaybeLazy<Adam>| {
        let Adam { betas: Betas { beta1, beta2 }, epsilon } = maybe.step.rule;
        maybe.step.step(Rule::Adam { beta1, beta2, epsilon: epsilon.into() })
    };
    let about = "A step of Adam. The caller folds the bias correction into `lr`.";
    single(ops, Names("adam_update _sparse_adam_update", about), &[MEAN, VAR])
        .run_maybe_lazily(move |maybe, _| Ok((adam(maybe), maybe.lazy_update)));
    let about = "MXNet 1.x's `adam_update`, which adds the weight decay before it clips.";
    single(ops, Names("_mxnet1_adam_update", about), &[MEAN, VAR])
        .run_maybe_lazily(move |maybe, _| Ok((decaying_first(adam(maybe)), maybe.lazy_update)));

    type Finish = fn(Step, &Adam, f64) -> Step;
    let adamw: Finish = |step, &Adam { betas: Betas { beta1, beta2 }, epsilon }, eta| Step {
        rule: Rule::AdamW { beta1, beta2, epsilon: epsilon.into(), eta, decay: step.wd },
        wd: 0.0,
        ..step
    };
    let adabelief: Finish = |step, &Adam { betas: Betas { beta1, beta2 }, epsilon }, eta| Step {
        rule: Rule::AdaBelief { beta1, beta2, epsilon: epsilon.into(), eta },
        ..decaying_first(step)
    };
    for (stem, about, finish) in [
        ("adamw_update", "A step of Adam whose weight decay does not pass through the means.", adamw),
        (
            "adabelief_update",
            "A step of AdaBelief, which divides by the gradient's deviation from its mean.",
            adabelief,
        ),
    ] {
        // A loss scaler skips a step whose gradients overflowed by giving such a factor.
        let step = move |adam: &Adam, [lr, wd, eta, clip_gradient, rescale_grad]: [f32; 5]| {
            let step = Gradient { rescale_grad, clip_gradient }.step(Rule::Sgd {}, lr, wd);
            (rescale_grad.is_finite() && rescale_grad != 0.0).then(|| finish(step, adam, eta.into()))
        };
        for precision in ["", "mp_"] {
            let name = &format!("_{precision}{stem}");
            single(ops, Names(name, about), &[MEAN, VAR]).with_input_settings(&[forms::RESCALE]).run_for_each_weight(
                |_: &Decoupled| Ok(1),
                move |one, _, read| step(&one.adam, [one.lr, one.wd, one.eta, one.clip_gradient, read[0][0]]),
            );
            let (multi, about) = (&format!("_multi_{precision}{stem}"), &format!("`{name}` for several weights."));
            several(ops, Names(multi, about), 2, &[forms::RESCALE]).run_for_each_weight(
                |all: &MultiDecoupled| {
                    let lists = [("lrs", all.lrs.len()), ("wds", all.wds.len()), ("etas", all.etas.len())];
                    one_for_each(("num_weights", all.num_weights), &lists)
                },
                move |all, i, read| {
                    step(&all.adam, [all.lrs[i], all.wds[i], all.etas[i], all.clip_gradient, read[0][0]])
                },
            );
        }
    }
}

fn declare_adagrad(ops: &mut Registry) {
    single(ops, Names("_sparse_adagrad_update", "A step of AdaGrad."), &[HISTORY]).run_maybe_lazily(
        |one: &Single<AdaGrad>, _| {
            Ok((one.step(Rule::AdaGrad { epsilon: one.rule.epsilon.into(), inner_epsilon: 0.0 }), true))
        },
    );
    let about = "MXNet 1.x's `_sparse_adagrad_update`, which has `epsilon` under the root.";
    single(ops, Names("_mxnet1_adagrad_update", about), &[HISTORY]).run_maybe_lazily(
        |one: &Single<AdaGrad>, [_, grad]| {
            let is_allowed = grad == StorageType::RowSparse && one.wd == 0.0;
            ensure!(is_allowed, Value, "as in MXNet 1.x, grad must be row_sparse and wd must be 0");
            Ok((one.step(Rule::AdaGrad { epsilon: 0.0, inner_epsilon: one.rule.epsilon.into() }), true))
        },
    );
}

fn declare_rmsprop(ops: &mut Registry) {
    let n = input("n", VAR.about);
    single(ops, Names("rmsprop_update", "A step of RMSProp."), &[n]).run(|one: &Limited<RmsProp>| {
        let [rho, epsilon] = [one.step.rule.rho, one.step.rule.epsilon].map(f64::from);
        Ok(one.step.step(Rule::RmsProp { rho, epsilon, inner_epsilon: 0.0, limit: one.limit() }))
    });
    let about = "MXNet 1.x's `rmsprop_update`, which decays before it clips, and has `epsilon` under the root.";
    single(ops, Names("_mxnet1_rmsprop_update", about), &[n]).run(|one: &Limited<Mxnet1RmsProp>| {
        let [rho, inner_epsilon] = [one.step.rule.gamma1, one.step.rule.epsilon].map(f64::from);
        Ok(decaying_first(one.step.step(Rule::RmsProp { rho, epsilon: 0.0, inner_epsilon, limit: one.limit() })))
    });

    // MXNet 2.0 swapped the meanings of `n` and `g`, and kept their names and order.
    let delta = input("delta", MOM.about);
    let states = [input("n", MEAN.about), input("g", VAR.about), delta];
    let centered = |settings: [f32; 3], limit| {
        let [rho, momentum, epsilon] = settings.map(f64::from);
        Rule::CenteredRmsProp { rho, momentum, epsilon, limit }
    };
    let about = "A step of centered RMSProp with momentum, as Alex Graves has it.";
    single(ops, Names("rmspropalex_update", about), &states).run(move |one: &Limited<CenteredRmsProp>| {
        let CenteredRmsProp { rho, momentum, epsilon } = one.step.rule;
        Ok(one.step.step(centered([rho, momentum, epsilon], one.limit())))
    });
    let about = "MXNet 1.x's `rmspropalex_update`, which decays before it clips, and has `n` and `g` swapped.";
    let states = [n, input("g", MEAN.about), delta];
    single(ops, Names("_mxnet1_rmspropalex_update", about), &states).with_second_state_first().run(
        move |one: &Limited<Mxnet1CenteredRmsProp>| {
            let Mxnet1CenteredRmsProp { gamma1, gamma2, epsilon } = one.step.rule;
            Ok(decaying_first(one.step.step(centered([gamma1, gamma2, epsilon], one.limit()))))
        },
    );
}

/// Follow the regularised leader, and follow the moving leader.
fn declare_ftrl_and_ftml(ops: &mut Registry) {
    let z = input("z", "The adjusted sum of the gradients, which is updated.");
    single(ops, Names("ftrl_update _sparse_ftrl_update", "A step of FTRL."), &[z, input("n", HISTORY.about)])
        .run_maybe_lazily(|one: &Single<Ftrl>, [weight, _]| {
            let [lambda1, beta, decay] = [one.rule.lamda1, one.rule.beta, one.wd].map(f64::from);
            Ok((one.step_without_decay(Rule::Ftrl { lambda1, beta, decay }), weight == StorageType::RowSparse))
        });

    let states = [input("d", "The last divisor, which is updated."), input("v", VAR.about), z];
    let ftml = |&Ftml { lr, beta1, beta2, epsilon, t, wd, rescale_grad, clip_grad }: &Ftml| {
        let rule = Rule::Ftml { beta1, beta2, epsilon, t: step_number(t)? };
        Ok(Gradient { rescale_grad, clip_gradient: clip_grad }.step(rule, lr, wd))
    };
    single(ops, Names("ftml_update", "A step of FTML."), &states).run(ftml);
    let about = "MXNet 1.x's `ftml_update`, which adds the weight decay before it clips.";
    single(ops, Names("_mxnet1_ftml_update", about), &states).run(move |one| ftml(one).map(decaying_first));
}
