"""The parameters of each method."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Basis = Literal["auto", "constituent", "path", "mixed"]

DEFAULT_THETA, DEFAULT_TOP = 0.2, 10


class Params(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    evaluate: bool = Field(True, description="Cross-validate, to show whether the sources helped.")
    seed: int = Field(0, ge=0, lt=2**31, description="The same inputs and seed give the same model.")


class AutoParams(Params):
    portable: bool = Field(
        False, description="Use each source's model and none of its rows, so that the result can be exported."
    )


class RecalibrateParams(Params):
    slope: float | None = Field(
        None, ge=0, le=1e12, description="Fitted if left out. With 1, only the intercept is updated."
    )


class StdtParams(Params):
    theta: float = Field(
        DEFAULT_THETA, ge=0, le=1, description="Use the best source alone if it leads the mean by more."
    )
    basis: Basis = Field("auto", description="How similarity is measured.")
    top: int = Field(DEFAULT_TOP, ge=1, description="How many of the most similar sources may get weight.")


class SvmParams(Params):
    C: float | None = Field(None, ge=1e-6, le=1e6, description="The penalty on errors. Tuned if left out.")
    coupling: float | None = Field(
        None, ge=1e-6, le=1e12, description="Large values pool the sites. Tuned if left out."
    )
    kernel: Literal["rbf", "linear"] = "rbf"
    kernel_gamma: float | None = Field(
        None, ge=1e-30, le=1e12, description="The RBF kernel's gamma. Tuned if left out."
    )
    standardize: bool = Field(True, description="Put the numeric columns on one scale.")
    theta: float | None = Field(None, ge=0, le=1, description="Use only the sources that `stdt` would.")


class CdvParams(SvmParams):
    solver: Literal["auto", "qp", "blocks"] = "auto"
    tol: float = Field(1e-3, ge=1e-12, le=1, description="Stop when no row violates optimality by more.")


class CvmParams(SvmParams):
    epsilon: float = Field(1e-6, ge=1e-15, le=1, description="The tolerance on the enclosing ball's radius.")
    max_core_set: int = Field(500, ge=2, le=5000, description="The most rows that the model keeps.")
