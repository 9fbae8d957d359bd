"""What each of NumPy's public functions and array methods does besides giving a result.

A call that no model covers is a host operation if its name is in PURE or in WRITING, and otherwise
a graph break. Every ufunc is pure, and is not listed. Some names exist only in some versions.
"""

from __future__ import annotations


def _names(prefix: str, text: str) -> set[str]:
    return {f"{prefix}{name}" for name in text.split()}


_SERIES = {
    "polynomial": "poly",
    "chebyshev": "cheb",
    "legendre": "leg",
    "hermite": "herm",
    "hermite_e": "herme",
    "laguerre": "lag",
}


def _of_each_series(text: str) -> set[str]:
    """`numpy.polynomial` has one family of functions for each basis."""
    return {
        f"np.polynomial.{module}.{pattern.replace('*', stem)}"
        for module, stem in _SERIES.items()
        for pattern in text.split()
    }


# The size of the result depends on the values, and not only on the shapes.
SIZED_BY_DATA = (
    _names(
        "np.",
        """argwhere bincount compress delete extract flatnonzero histogram_bin_edges intersect1d
        nonzero polydiv polymul repeat roots setdiff1d setxor1d trim_zeros union1d unique unique_all
        unique_counts unique_inverse unique_values where linalg.lstsq
        polynomial.polyutils.trimcoef""",
    )
    | _of_each_series("*2poly poly2* *add *companion *div *line *mul *mulx *pow *roots *sub")
    | _names(".", "compress nonzero repeat")
)

# They have no effect but their result. A positional `out` is refused, since they are tried on
# read-only arrays.
PURE = SIZED_BY_DATA | _names(
    "np.",
    """all allclose amax amin angle any append arange argmax argmin argpartition argsort around
    array array_equal array_equiv asanyarray asarray asarray_chkfinite ascontiguousarray
    asfortranarray astype atleast_1d atleast_2d atleast_3d average bartlett blackman block
    broadcast_arrays broadcast_shapes broadcast_to choose clip column_stack concatenate convolve
    copy corrcoef correlate count_nonzero cov cross cumprod cumsum cumulative_prod cumulative_sum
    diag diag_indices diag_indices_from diagflat diagonal diff digitize dot dstack ediff1d einsum
    empty empty_like expand_dims eye fix flip fliplr flipud full full_like geomspace gradient
    hamming hanning histogram histogram2d hstack i0 identity imag in1d indices inner insert interp
    isclose iscomplex iscomplexobj isfortran isin isneginf isposinf isreal isrealobj isscalar
    iterable ix_ kaiser kron lexsort linspace logspace matrix_transpose max may_share_memory mean
    median meshgrid min moveaxis nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean
    nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar ndim ones ones_like
    outer packbits pad partition percentile poly polyadd polyder polyfit polyint polysub polyval
    prod ptp quantile ravel ravel_multi_index real real_if_close repeat reshape resize roll rollaxis
    rot90 round row_stack searchsorted select shape shares_memory sinc size sort sort_complex
    squeeze stack std sum swapaxes take take_along_axis tensordot tile trace transpose trapezoid
    trapz tri tril tril_indices tril_indices_from triu triu_indices triu_indices_from unpackbits
    unravel_index unstack unwrap vander var vdot vstack zeros zeros_like""",
)
PURE |= _names(
    "np.linalg.",
    """cholesky cond cross det diagonal eig eigh eigvals eigvalsh inv matmul matrix_norm
    matrix_power matrix_rank matrix_transpose multi_dot norm outer pinv qr slogdet solve svd svdvals
    tensordot tensorinv tensorsolve trace vecdot vector_norm""",
)
PURE |= _names(
    "np.fft.",
    """fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft
    rfft2 rfftfreq rfftn""",
)
PURE |= _names("np.lib.scimath.", "arccos arcsin arctanh log log10 log2 logn power sqrt")
PURE |= _names("np.lib.array_utils.", "normalize_axis_index normalize_axis_tuple")
PURE |= {"np.lib.stride_tricks.sliding_window_view"}
PURE |= _of_each_series(
    """*der *fit *fromroots *gauss *grid2d *grid3d *int *pts1 *pts2 *val *val2d *val3d *valfromroots
    *valnd *vander *vander2d *vander3d *weight"""
)
PURE |= _names(
    ".",
    """all any argmax argmin argpartition argsort astype byteswap choose clip conj conjugate copy
    cumprod cumsum diagonal dot flatten getfield item max mean min prod ravel reshape round
    searchsorted squeeze std sum swapaxes take to_device trace transpose var view""",
)

# Their own Python code is traced. A host operation is quicker to compile, but these gain by fusing.
TRACED = _of_each_series("*val") | _names(
    "np.",
    """apply_along_axis asarray_chkfinite astype bartlett blackman corrcoef cov cumulative_prod
    cumulative_sum diag_indices ediff1d extract fft.fftfreq fft.rfftfreq fix fromfunction
    hamming hanning ix_ linalg.cross linalg.matrix_norm linalg.multi_dot linalg.outer
    linalg.vector_norm piecewise polyder put_along_axis resize rollaxis tril_indices
    triu_indices unwrap vander""",
)

# They take a `device`, which may as well be left out if it is None.
ON_A_DEVICE = _names("np.", "arange asarray empty eye full linspace ones zeros")

# Some values make them warn from a line of NumPy's own, where a host operation cannot be muted.
WARNING_WITHIN = (
    _of_each_series("*fit")
    | {"_0.std"}
    | _names(
        "np.",
        """allclose average corrcoef cov histogram isclose mean median nanargmax
    nanargmin nanmax nanmean nanmedian nanmin nanpercentile nanquantile nanstd nanvar polyfit std
    var""",
    )
)

# Quick functions that only move or compare elements, so that muting them needs no `errstate`.
WITHOUT_ARITHMETIC = _names(
    "np.",
    """all amax amin any argmax argmin argpartition argsort array asarray concatenate count_nonzero
    max min nonzero packbits partition searchsorted sort take unique unpackbits where""",
) | _names("_0.", "all any argmax argmin argpartition argsort max min nonzero searchsorted take")

# Their `out`, if it has the result's dtype and shape, gets just a copy of the result.
COPIED_TO_OUT = _names("np.", "clip dot matmul outer") | _names(".", "clip dot")

# They write to an argument, and give None.
WRITING = _names("np.", "copyto fill_diagonal place put put_along_axis putmask") | _names(
    ".", "fill partition put setfield sort"
)

# They are left to Python, for these reasons.
BREAKS = {
    "They read or write files, or print": _names(
        "np.", "fromfile fromregex genfromtxt get_include info load loadtxt save savetxt savez"
    )
    | _names("np.", "savez_compressed show_config show_runtime")
    | _names(".", "dump tofile"),
    "They call a function or run an iterator": _names("np.", "apply_over_axes mask_indices")
    | {"np.polynomial.chebyshev.chebinterpolate"},
    "They read or change NumPy's settings": _names(
        "np.",
        """get_printoptions getbufsize geterr geterrcall printoptions set_printoptions setbufsize
        seterr seterrcall polynomial.set_default_printstyle lib.add_docstring lib.add_newdoc""",
    ),
    "They change an array's shape or flags, or depend on its address or owner": _names(
        "np.", "from_dlpack frombuffer require lib.array_utils.byte_bounds"
    )
    | _names(".", "resize setflags"),
    "They work on text or dates": _names(
        "np.",
        """array2string array_repr array_str base_repr binary_repr busday_count busday_offset
        datetime_as_string datetime_data format_float_positional format_float_scientific fromstring
        is_busday mintypecode typename""",
    )
    | _names(".", "dumps tobytes tostring"),
    "They give other objects than numbers, arrays and tuples of them": _names(
        "np.",
        "asmatrix bmat common_type einsum_path frompyfunc histogramdd min_scalar_type nested_iters",
    ),
}
