"""Lists by module the functions whose results follow from their arguments. These modules' ufuncs count too."""

NAMES = {
    "numpy": """all allclose amax amin angle any append arange argmax argmin argpartition argsort argwhere around array
        array_equal array_equiv array_split asanyarray asarray asarray_chkfinite ascontiguousarray asfortranarray astype
        atleast_1d atleast_2d atleast_3d average bartlett base_repr binary_repr bincount blackman block broadcast
        broadcast_arrays broadcast_shapes broadcast_to busday_count busday_offset c_ can_cast choose clip column_stack
        common_type compress concat concatenate convolve copy corrcoef correlate count_nonzero cov cross cumprod cumsum
        cumulative_prod cumulative_sum datetime64 datetime_as_string datetime_data delete diag diag_indices
        diag_indices_from diagflat diagonal diff digitize dot dsplit dstack ediff1d einsum einsum_path empty empty_like
        expand_dims extract eye fix flatnonzero flip fliplr flipud full full_like geomspace gradient hamming hanning
        histogram histogram2d histogram_bin_edges histogramdd hsplit hstack i0 identity imag in1d index_exp indices
        inner insert interp intersect1d is_busday isclose iscomplex iscomplexobj isdtype isfortran isin isneginf
        isposinf isreal isrealobj isscalar issubdtype iterable ix_ kaiser kron lexsort linspace logspace
        matrix_transpose max mean median meshgrid mgrid min min_scalar_type mintypecode moveaxis nan_to_num nanargmax
        nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum
        nanvar ndenumerate ndim ndindex nonzero ogrid ones ones_like outer packbits pad partition percentile
        permute_dims poly poly1d polyadd polyder polydiv polyfit polyint polymul polysub polyval prod promote_types ptp
        quantile r_ ravel ravel_multi_index real real_if_close repeat require reshape resize result_type roll rollaxis
        roots rot90 round row_stack s_ searchsorted select setdiff1d setxor1d shape sinc size sort sort_complex split
        squeeze stack std sum swapaxes take take_along_axis tensordot tile trace transpose trapezoid trapz tri tril
        tril_indices tril_indices_from trim_zeros triu triu_indices triu_indices_from typename union1d unique unique_all
        unique_counts unique_inverse unique_values unpackbits unravel_index unstack unwrap vander var vdot vsplit vstack
        where zeros zeros_like""",
    "numpy.linalg": """cholesky cond cross det diagonal eig eigh eigvals eigvalsh inv lstsq matmul matrix_norm
        matrix_power matrix_rank matrix_transpose multi_dot norm outer pinv qr slogdet solve svd svdvals tensordot
        tensorinv tensorsolve trace vecdot vector_norm""",
    "numpy.fft": """fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft rfft2
        rfftfreq rfftn""",
    "numpy.lib.scimath": "arccos arcsin arctanh log log10 log2 logn power sqrt",
    "numpy.lib.stride_tricks": "as_strided sliding_window_view",
    "numpy.lib.array_utils": "normalize_axis_index normalize_axis_tuple",
    "numpy.polynomial": "Chebyshev Hermite HermiteE Laguerre Legendre Polynomial",
    "numpy.polynomial.polynomial": "polyder polyfit polyint polyroots polyval polyvander",
    "numpy.polynomial.chebyshev": "chebder chebfit chebgauss chebint chebpts1 chebpts2 chebroots chebval chebvander",
    "numpy.polynomial.legendre": "legder legfit leggauss legint legroots legval legvander",
    "numpy.polynomial.hermite": "hermder hermfit hermgauss hermint hermroots hermval hermvander",
    "numpy.polynomial.hermite_e": "hermeder hermefit hermegauss hermeint hermeroots hermeval hermevander",
    "numpy.polynomial.laguerre": "lagder lagfit laggauss lagint lagroots lagval lagvander",
    "scipy.fft": """dct dctn dst dstn fft fft2 fftfreq fftn fftshift hfft idct idctn idst idstn ifft ifft2 ifftn
        ifftshift ihfft irfft irfft2 irfftn next_fast_len rfft rfft2 rfftfreq rfftn""",
    "scipy.ndimage": """affine_transform binary_closing binary_dilation binary_erosion binary_fill_holes
        binary_hit_or_miss binary_opening binary_propagation black_tophat convolve convolve1d correlate correlate1d
        distance_transform_cdt distance_transform_edt fourier_gaussian fourier_shift fourier_uniform gaussian_filter
        gaussian_filter1d gaussian_gradient_magnitude gaussian_laplace generate_binary_structure grey_closing
        grey_dilation grey_erosion grey_opening iterate_structure label laplace map_coordinates maximum maximum_filter
        maximum_filter1d mean median median_filter minimum minimum_filter minimum_filter1d morphological_gradient
        morphological_laplace percentile_filter prewitt rank_filter rotate shift sobel spline_filter spline_filter1d
        standard_deviation sum sum_labels uniform_filter uniform_filter1d variance white_tophat zoom""",
    "scipy.signal": """bessel butter cheby1 cheby2 convolve2d correlate2d decimate ellip fftconvolve filtfilt firwin
        firwin2 get_window hilbert iirfilter iirnotch iirpeak lfilter lfilter_zi medfilt medfilt2d oaconvolve
        periodogram resample resample_poly savgol_coeffs savgol_filter sosfilt sosfilt_zi sosfiltfilt spectrogram
        tf2sos upfirdn welch""",
    "scipy.special._ufuncs": "",
    "scipy.special": """comb factorial factorial2 lambertw log_softmax logsumexp multigammaln perm polygamma
        roots_chebyt roots_hermite roots_jacobi roots_laguerre roots_legendre sinc softmax spherical_jn spherical_yn
        zeta""",
}
