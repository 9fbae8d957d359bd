"""The modules of models that most programs never need. Each is imported when one of its names is
first called."""

_FUNCTIONS = {
    "borders": "roll fft.fftshift fft.ifftshift pad",
    "composites": "divmod modf heaviside float_power isin unravel_index",
    "convolutions": "convolve correlate",
    "diagonals": """diagonal .diagonal trace .trace linalg.diagonal linalg.trace diag fill_diagonal
        eye tri identity triu tril""",
    "differences": "diff gradient trapezoid",
    "einsum": "einsum",
    "histograms": "bincount histogram",
    "joining": """concatenate append stack vstack hstack dstack column_stack block r_[] c_[] insert
        delete tile repeat .repeat""",
    "linalg": """linalg.inv linalg.det linalg.slogdet linalg.solve linalg.cholesky linalg.eigvalsh
        linalg.eigh""",
    "lookups": "nonzero .nonzero argwhere flatnonzero take .take take_along_axis",
    "masks": "putmask place",
    "medians": "median quantile percentile",
    "norms": "linalg.norm ptp average",
    "ranges": "arange linspace meshgrid indices mgrid[] ogrid[]",
    "searches": "searchsorted .searchsorted digitize interp",
    "statistics": """mean .mean var .var std .std nanmean nanvar nanstd nansum nancumsum nanprod
        nancumprod nanmin nanargmin nanmax nanargmax""",
    "transforms": """fft.fft fft.fft2 fft.fftn fft.ifft fft.ifft2 fft.ifftn fft.rfft fft.rfft2
        fft.rfftn fft.irfft fft.irfft2 fft.irfftn""",
    "windows": """broadcast_to broadcast_shapes broadcast_arrays
        lib.stride_tricks.sliding_window_view lib.stride_tricks.as_strided""",
}
MODULES = {
    name if name.startswith(".") else f"np.{name}": module
    for module, names in _FUNCTIONS.items()
    for name in names.split()
}
