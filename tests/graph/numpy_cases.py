"""Uses of NumPy. With `;` they are statements, of which the last is the result.

x, y: [3, 4]    t: [2, 3, 4]    v, w: [4]    u: [7]    s: 0-d    q: [4, 4]    p: the same, definite
n: [3, 4] with NaN    i: [5] from -3 to 2    j: [3, 4] from 0 to 2    m: a mask of [3, 4]
"""

# These run in every type that NumPy takes them in.
ANY_TYPE = """
x + y, x - v, 2 * x, x / (abs(y) + 1), -x, +x, abs(x), (x + 0) ** 2, x ** 3, x ** 1, x ** 0, x @ q
x // (abs(y) + 1), x % (abs(y) + 1), 7 // (abs(y) + 1), 7 % (abs(y) + 1), divmod(x, 3)
divmod(7, abs(y) + 1)
x < y, x <= 1, x > v, 0 >= x, x == y, x != y
(x > 0) & m, (x > 0) | m, True ^ m, ~m
x & y, x | 1, 3 ^ x, ~x, x << j, x >> 1, 1 << j
x += y; x -= v; x *= 2; x
x //= abs(y) + 1; x %= 3; x
x &= y; x |= 2; x ^= y; x <<= 1; x >>= 1; x
np.add(x, y, out=x), np.multiply(y, 2, y), np.negative(v, out=x, where=m)
np.add(x, y, dtype=float), np.maximum(x, 0), np.minimum(0.5, x)
np.add.reduce(t), np.multiply.reduce(x, 1), np.maximum.reduce(t, (0, 2), keepdims=True)
np.minimum.reduce(x, None), np.logical_and.reduce(x), np.logical_or.reduce(m, 1)
np.logical_xor.reduce(m)
np.subtract.reduce(x), np.fmax.reduce(x, 1), np.add.reduce(x, 1, where=m, initial=2)
np.bitwise_or.reduce(x), np.bitwise_and.reduce(x, 1), np.bitwise_xor.accumulate(u)
np.add.accumulate(x), np.multiply.accumulate(x, 1), np.maximum.accumulate(u)
np.minimum.accumulate(x, 1)
np.subtract.accumulate(x, 1), np.logical_or.accumulate(m)
np.add.outer(v, x), np.multiply.outer(s, v), np.greater.outer(v, w), np.subtract.outer(u, u)
np.add.at(u, i, 1); np.add.at(x, (i, i), u[:5]); np.subtract.at(y, i, v); u, x, y
np.maximum.at(u, i, u[:5].copy()); np.minimum.at(x, (slice(None), i), s); np.multiply.at(y, 1, v);
u, x, y
np.where(m, x, y), np.where(m, x, 0), np.where(x, 1, 2.5), np.where(m[0], 1, v)
np.clip(x, 0, 1), np.clip(x, v, None), x.clip(max=1), np.clip(x, -0.5, y), np.clip(s, 0, 1)
np.round(x), np.around(x, 1), x.round(-1), np.fix(x)
np.nan_to_num(n), np.nan_to_num(n / j, nan=2, posinf=5), np.isposinf(n / j), np.isneginf(n / j)
np.isclose(x, y, atol=1), np.isclose(n, n, equal_nan=True), np.allclose(x, x), np.allclose(x, y)
np.array_equal(x, x), np.array_equal(x, y), np.array_equal(x, v)
np.array_equal(n, n, equal_nan=True)
np.select([x > 1, m], [x, y], 3), np.select([m], [v])
np.piecewise(u, [u < 0, u > 1], [lambda z: z * z, 4, lambda z: z + 1])
np.real(x), x.real, np.imag(x), x.conj(), np.iscomplexobj(x), np.isrealobj(x)
np.shape(x), np.ndim(t), np.size(x), np.size(x, 1), len(x), x.itemsize, x.nbytes
np.result_type(x, 1.0) == (x * 1.0).dtype, np.can_cast(x, float)
np.common_type(x + 0.5) is np.float64
x[np.triu_indices_from(x)], x[np.tril_indices_from(x, -1)], q[np.diag_indices_from(q)]
np.zeros_like(x), np.ones_like(x, float), np.full_like(x, 3), np.full_like(x, s)
np.zeros_like(x, shape=2)
z = np.empty_like(x); z[...] = v; z[1] = w; z
z = np.zeros(4, like=x); z[1:3] = v[:2]; z, np.ones((2, 1), int, like=x), np.full(3, s, like=x)
z = np.empty(4, like=x); z[:] = v;
z, np.arange(3, like=x), np.eye(2, like=x), np.identity(2, like=x), np.tri(2, like=x)
np.array([s, v[0]], like=x), np.array([[1, 2]], like=x), np.asarray(x, float, like=x)
np.array(v, ndmin=2, like=x)
np.asarray([1.5, 2, 3], like=i)[i], np.asanyarray(v, like=v), np.ascontiguousarray(x.T, like=x)
np.copy(x), x.copy(), x.astype(float), np.astype(x, "f4"), x.astype(x.dtype, copy=False) is x
np.linspace(s, 5, 4), np.linspace(v, w, 3, False, axis=1), np.linspace(0, s, 3, retstep=True)
np.logspace(0, j[0, 0], 3), np.geomspace(1, j[0, 0] + 2, 4)
np.meshgrid(v, u), np.meshgrid(v, w, u, indexing="ij"), np.meshgrid(v, u, sparse=True)
np.diag(v), np.diag(v, -1), np.diag(x), np.diag(x, 2), np.diagflat(x, 1), np.diagonal(t, -1, 2, 1)
x.diagonal()
np.tril(x), np.triu(t, 1), np.tril(v), np.triu(x, -1), np.vander(v), np.vander(v, 2, True)
np.reshape(x, -1), x.reshape(2, -1), x.reshape((4, 3), order="F"), np.ravel(t), x.ravel("F")
x.T.flatten()
np.transpose(t), np.transpose(t, (1, -1, 0)), t.transpose(0, 2, 1), t.T, t.mT
np.matrix_transpose(t), np.linalg.matrix_transpose(t)
np.swapaxes(t, 0, -1), t.swapaxes(1, 1), np.moveaxis(t, 0, -1), np.moveaxis(t, [0, 1], [2, 0])
np.rollaxis(t, 2), np.rollaxis(t, 0, 2)
np.squeeze(x[None, :, :1]), x[:1, :1].squeeze(1), np.expand_dims(x, 1), np.expand_dims(v, (0, -1))
np.atleast_1d(s), np.atleast_2d(v, s, t), np.atleast_3d(s, v, x), np.broadcast_to(v, (2, 4))
np.broadcast_arrays(x, v, 1)
np.flip(t), np.flip(t, 1), np.fliplr(x), np.flipud(x), np.rot90(x), np.rot90(t, -1, (2, 0))
np.roll(x, 1), np.roll(x, -5, 1), np.roll(t, (1, 2), (0, 2)), np.roll(u, i[0]), np.fft.fftshift(x)
np.fft.ifftshift(x, 0)
np.resize(x, (2, 7)), np.lib.stride_tricks.sliding_window_view(u, 3)
np.lib.stride_tricks.sliding_window_view(x, (2, 2))
np.concatenate([x, y]), np.concatenate((x, j), -1), np.concatenate([x, v], None), np.concatenate(t)
np.stack([x, y], 1), np.stack([s, 1]), np.vstack([x, v]), np.hstack([v, s, [1, 2]])
np.hstack([x, y]), np.dstack([x, y])
np.column_stack([v, x.T]), np.block([[x, y], [q, q]]), np.block([v, s]), np.append(x, v)
np.append(x, y, 0)
np.insert(u, 2, s), np.insert(x, [1, 1], 0, 1), np.insert(x, 1, v, 0), np.delete(u, [0, -1])
np.delete(x, 1, 1), np.delete(u, slice(0, 4, 2))
np.split(x, 2, 1), np.split(u, [1, 4]), np.array_split(u, 3), np.vsplit(x, 3), np.hsplit(x, [1])
np.dsplit(t, 2), np.unstack(t, axis=1)
np.tile(v, 2), np.tile(x, (2, 1, 2)), np.tile(s, 3), np.repeat(x, 2), x.repeat([1, 0, 2], 0)
np.repeat(v, j[0])
np.pad(x, 1), np.pad(x, [(1, 0), (0, 2)], constant_values=(1, 2)), np.pad(u, (2, 9), "reflect")
np.pad(x, 2, "edge")
np.pad(x, 1, mode="wrap"), np.pad(u, 3, "symmetric"), np.pad(v, 1, constant_values=s)
x[i], x[:, i], x[i, i], x[[0, 2]], x[[[0], [1]], [1, 2]], t[:, i, i], t[[1], :, [2]], t[0, :, i]
t[..., j], t[None, :, j, 1]
x[i[0]], x[i[0], i[1]], x[1, i], u[j], u[np.array([], int)], x[np.ix_([0, 1], i)], t[1, i, ::-2]
x[range(2), j[0, :2]]
x[m], x[m[:, 0]], x[:, m[0]], t[:, m], x[np.eye(3, 4, dtype=bool)], x[m[:, 0], 1], x[m[:, 0], None]
x[True]
u[: j[0, 0]], u[j[0, 0] :].sum(), x[j[0, 1] : 3, ::2], u[j[0, 0] : j[0, 0] + 2]
u[: j[0, 0] + 1] = s; u
x[[0, 2]] = v; y[:, [1, 0]] = 7; t[[0, 1], :, [2, 3]] = t[:, :, 0].copy(); u[i[:1]] = s; x, y, t, u
x[[0, 2], [1, 3]] += 1; x[np.arange(3), j[:, 0]] = v[:3]; y[1] = [s, 1, 2, v[0]]; x, y
x[m] = 0; y[m[:, 0]] = v; t[:, m] = s; u[u > 0] += 1; x, y, t, u
x[m] = x[m] * 2 + y[m]; y[y > 0] = np.maximum(y[y > 0], 1); t[:, m] *= 2; x, y, t
x[m] = np.sort(x[m]); y[m] = np.cumsum(y[m]); x, y
x[x != 0] = 6 // x[x != 0]; x
x[m].sum(), x[m].mean(), x[m].max(), np.std(x[m]), x[m].size, x[m].ndim, np.any(x[m] > 1)
np.median(x[m]), x[m].argmax()
x[m[:, 0]].sum(0), x[m[:, 0]].mean(1), (x[m] - y[m]).sum(), x[m].astype(float), x[m][0], x[m][::-1]
x[m] @ y[m]
np.concatenate([x[m], v]), np.where(x[m] > 0, 1, y[m]), x[:, m[0]] + x[:, :1], x[m][:, None] * v
x[m] + y[m][::-1]
np.take(x, i), x.take(j, 1), np.take(u, j * 5, mode="wrap"), np.take(u, j * 5, mode="clip")
np.take(u, 2)
np.take_along_axis(x, j, 1), np.take_along_axis(x, j[:1], 0), np.take_along_axis(x, i, None)
np.put_along_axis(x, j[:, :1], s, 1); np.put(u, [0, 3], v); y.put(5, 1); x, u, y
np.putmask(x, m, v); np.copyto(y, v, where=m); np.fill_diagonal(q, v); t.fill(s); x, y, q, t
q.flat[::5] += 1; q, x.flat[5], x.flat[i], list(v.flat)
np.choose(j, [x, v, s]), j.choose([1, 2, 3]), np.compress(m[0], x, 1)
x.compress([True, False, True], 0), np.extract(m, x)
np.nonzero(m), m.nonzero(), np.where(m), np.flatnonzero(x), np.argwhere(m), x[np.nonzero(m)]
x[np.where(m)].sum()
np.unravel_index(x.argmax(), x.shape), np.unravel_index(j, (2, 2))
np.ravel_multi_index((j, j), (3, 4))
np.sum(t), t.sum(1), np.sum(t, (0, -1), keepdims=True), x.sum(dtype=float)
np.sum(x, 0, where=m, initial=1), s.sum(), x[:0].sum(0)
np.prod(x), x.prod(1), np.max(t), t.max(-1), np.amax(x, 0, keepdims=True)
np.min(x, 1, initial=0, where=m), np.amin(s), np.ptp(x, 1)
np.argmax(t), x.argmax(1), np.argmin(t, 0, keepdims=True), np.any(x), m.any(1), np.all(m, 0)
np.all(x, where=m)
np.count_nonzero(x, 1), np.count_nonzero(m) + 0.5, np.sum(x, 0, out=v)
x.mean(0, out=np.zeros_like(v, float))
np.mean(t), t.mean((0, 1)), np.mean(x, 1, where=m | (j >= 0)), np.var(x), x.var(1, ddof=1)
np.std(t, -1, keepdims=True), np.std(x, ddof=2)
np.cumsum(x), x.cumsum(1), np.cumprod(x, 0), np.cumsum(m)
np.cumulative_sum(v, include_initial=True), np.cumulative_prod(x, axis=1)
np.nansum(n), np.nanprod(n, 1), np.nancumsum(n, 0), np.nancumprod(n), np.nanmax(n, 1), np.nanmin(n)
np.nanargmax(n, 1), np.nanargmin(n)
np.nanmean(n, 1), np.nanvar(n), np.nanstd(n, 1, ddof=1), np.nanmedian(n, 1), np.nanquantile(n, 0.3)
np.nanpercentile(n, [10, 90], 1)
np.average(x), np.average(x, 1, abs(v) + 1), np.average(x, weights=j + 1, returned=True)
np.average(t, (2, 1), j.T + 1, keepdims=True)
np.median(u), np.median(x, 1), np.median(t, (0, 2), keepdims=True), np.median(n, 0)
np.quantile(u + 0, 0.3), np.percentile(x + 0, [25, 50], 1)
np.quantile(t + 0, 0.5, (0, 1), keepdims=True), np.percentile(n, 40, 0)
np.quantile(u, 0.3, method="lower"), np.quantile(u, [0.3, 1], method="higher")
np.quantile(u, 0.3, method="nearest"), np.quantile(u + 0, 0.3, method="midpoint")
np.cov(x), np.cov(v, w), np.cov(x, rowvar=False, bias=True), np.cov(u), np.cov(x, aweights=j[0] + 1)
np.corrcoef(p), np.corrcoef(u, np.arange(7))
np.bincount(j.ravel()), np.bincount(j[0], v, 5), np.histogram(u, 3)
np.histogram(x, [-1, 0, 2], weights=y + 0.5), np.histogram(u, 4, (-2, 5), True)
np.histogram_bin_edges(u, 3), np.digitize(x, [-1, 0, 1]), np.digitize(x, [1, 0], True)
np.digitize(s, np.sort(u))
np.sort(x), np.sort(t, 0), np.sort(x, None), np.sort(n), np.argsort(x, stable=True)
u.argsort(kind="stable"), np.lexsort((u[:4], j[0]))
x.sort(); z = u.copy(); z.partition(3);
x, z[3], np.partition(x, 1)[:, 1], u[np.argpartition(u, 2)[2]]
np.searchsorted(np.sort(u), x), np.sort(u).searchsorted(s, "right")
np.searchsorted(u, v, sorter=np.argsort(u)), np.searchsorted([0, 1], x)
np.isin(x, y), np.isin(j, [0, 2], invert=True), np.unique(x), np.unique(j, True, True, True)
np.unique(j % 2, axis=1)
np.sort(np.unique_values(j)), np.unique_counts(j), np.unique_inverse(i), np.polymul(v, u)
np.sum(x, 0, None, None, True), np.ones_like(x, subok=False, order="C"), x.astype("f8", "C", "safe")
z = x.copy("F"); z.T[1] = s; np.place(y, m, v[:3]); np.nan_to_num(n, copy=False); z, y, n
np.add.reduceat(u, [0, 3, 3, 1]), np.maximum.reduceat(x, np.sort(j[0]), 1)
np.isreal(x), np.iscomplex(x), np.real_if_close(x), np.array_equiv(x, v), np.array_equiv(v, [v])
np.intersect1d(j, i), np.union1d(j, i), np.setdiff1d(i, j[0])
np.dot(x, v), x.dot(q), np.dot(v, w), np.dot(s, x), np.dot(x, t.mT), np.vdot(x, y), np.inner(x, t)
np.outer(x, v), np.linalg.outer(v, w)
np.matmul(t, q), v @ w, np.linalg.matmul(x, v), np.vecdot(x, v), np.linalg.vecdot(x, y, axis=0)
np.kron(x, v), np.kron(x, q)
np.tensordot(t, x), np.tensordot(x, t, (1, 2)), np.tensordot(v, w, 0)
np.linalg.tensordot(x, y, axes=([0], [0]))
np.cross(x.T, y.T), np.cross(x, v[:3], axisa=0), np.linalg.cross(v[:3], w[1:]), np.trace(x)
t.trace(1, 1, 2), np.linalg.trace(t), np.linalg.diagonal(t)
np.einsum("ij,kj", x, y), np.einsum("ii", q), np.einsum("...j,j->...", t, v), np.einsum("ij->ji", x)
np.einsum(x, [0, 1], v, [1], [0])
np.einsum("i,ij,j", v, q, w, optimize=True) + 0, np.linalg.multi_dot([x, q, q, v])
np.linalg.matrix_power(q, 3), np.linalg.matrix_power(q, 0)
np.diff(x), np.diff(u, 2), np.diff(x, axis=0, prepend=0), np.diff(m), np.ediff1d(x)
np.ediff1d(u, to_end=v)
np.gradient(u), np.gradient(x), np.gradient(x, 0.5, axis=1, edge_order=2)
np.gradient(u, np.arange(7) ** 2, edge_order=2)
np.trapezoid(u), np.trapezoid(x, v), np.trapezoid(x, dx=s, axis=0)
np.trapezoid(x, dx=v, axis=0), np.trapezoid(t, v[:3], axis=1), np.trapezoid(x, y, axis=0)
np.interp(x, [-1, 0, 2], v[:3]), np.interp(s, np.arange(4) / 2, v, -5, 5)
np.interp(u, [0.5, 2.2], v[:2], period=3)
np.polyval(v, x), np.polyval([1, 2], s), np.polyder(v), np.polyint(v), np.polyadd(v, u)
np.polysub(v, u)
np.convolve(u, v), np.convolve(v, u, "same"), np.convolve(u, [1, 2, 1], "valid"), np.correlate(u, v)
np.correlate(v, u, "full"), np.correlate(v, u, "same")
np.apply_along_axis(np.sum, 0, x), np.apply_along_axis(lambda z: np.outer(z, z), 1, t)
np.apply_along_axis(lambda z: z if z[0] > 0 else z * 2, 1, x)
np.linalg.norm(x), np.linalg.norm(v, 1), np.linalg.norm(x, axis=1, keepdims=True)
np.linalg.norm(u, np.inf), np.linalg.norm(u, 3), np.linalg.norm(u, 0)
np.linalg.norm(x, "fro"), np.linalg.norm(x, 1), np.linalg.norm(t, -np.inf, (2, 1))
np.linalg.vector_norm(t, axis=(0, 1)), np.linalg.matrix_norm(t)
"""

FLOATS = """
x ** 0.5, x ** -1, (x + 5) ** -2, x ** 1.5, x ** -1.5, x ** -0.5, x ** 4, x ** 2.0, 2 ** x
abs(x) ** y, x ** 0.3
x /= y; x **= 2; y @= q; x, y
round(s + 0), round(s + 0, 1), np.sinc(x), np.sinc(x / 1e3), np.unwrap(u * 5)
np.logaddexp.reduce(x, 1), np.logaddexp.accumulate(u), np.logaddexp.reduce(u, initial=1.0)
np.linalg.svd(q, compute_uv=False, hermitian=True), np.linalg.pinv(q, hermitian=True)
np.linalg.matrix_rank(np.triu(q, 1), hermitian=True)
np.hypot.reduce(x), np.divide.reduce(x)
np.divide.at(u, i, 2); u
x[x > 0] = np.log(x[x > 0]); y[m] = np.exp(y[m]) / 2; x, y
np.log(x[x > 0]).sum(), np.sqrt(x[x > 0]).mean()
np.linalg.solve(p, v), np.linalg.solve(p, x.T), np.linalg.solve(np.stack([p, p + q]), v)
np.linalg.inv(p), np.linalg.matrix_power(p, -2)
np.linalg.det(q), np.linalg.slogdet(q), np.linalg.slogdet(np.stack([p, -q.T, q[::-1]]))
np.linalg.det(t[..., :3])
np.linalg.cholesky(p), np.linalg.cholesky(p, upper=True), np.linalg.cholesky(np.tril(p))
a, b = np.linalg.qr(x.T); a @ b, abs(b), abs(np.linalg.qr(x, "r")), np.linalg.qr(x.T).Q.shape
a, b, c = np.linalg.svd(x, False);
a * b @ c, b, np.linalg.svd(x).Vh.shape, np.linalg.svd(t, compute_uv=False), np.linalg.svdvals(x)
a, b = np.linalg.eigh(q); a, b * b, np.linalg.eigvalsh(q, "U"), np.linalg.eigh(p).eigenvalues
np.linalg.pinv(x), np.linalg.matrix_rank(x), np.linalg.matrix_rank(np.outer(v, w))
np.linalg.cond(p), np.linalg.cond(p, 1)
np.linalg.lstsq(x.T, v), np.linalg.lstsq(x, y, rcond=1e-4)[0], np.polyfit(u, u ** 3, 2)
np.polyfit(v, x.T, 1, w=abs(w) + 1)
np.linalg.norm(x, 2), np.linalg.norm(x, "nuc"), np.linalg.norm(x, -2)
"""
