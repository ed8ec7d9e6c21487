
// The profile as typed arrays, and the sums that the views need. Nothing here touches the page
// but for reading its data, which user/render/html.cpp writes.

const data = JSON.parse(byId('data').textContent);
const names = data.names;  // Functions, then the values of keys, sources and runtimes.
const isFunction = name => name >= 0 && name < data.modules.length;
const isKernel = name => isFunction(name) && names[name].endsWith('_[k]');
const functionNamed = text => {
  const name = names.indexOf(text);
  return isFunction(name) ? name : null;
};
const NEW = 0, BASE = 1;
const MOST_FRAMES = 1 << 29;
const STATES = ['running', 'runnable', 'sleep', 'io'];
const sliceCount = data.time ? Math.ceil((data.time.lead + data.time.duration) / data.time.slice) || 1 : 0;

function packedReader(text) {
  const alphabet = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/';
  const digits = new Uint8Array(128);
  for (let i = 0; i < 64; i++) digits[alphabet.charCodeAt(i)] = i;
  let at = 0;
  return () => {
    for (let number = 0, scale = 1; ; scale *= 32) {
      const digit = digits[text.charCodeAt(at++)];
      number += (digit & 31) * scale;
      if (!(digit & 32)) return number;
    }
  };
}

const frames = (() => {
  const next = packedReader(data.frames), column = () => new Uint32Array(data.frameCount);
  const all = {name: column(), source: column(), line: column(), listing: column(), isInlined: column(),
               offset: new Float64Array(data.frameCount).fill(-1), runtimeOfName: []};
  for (let id = 0; id < data.frameCount; id++) {
    all.name[id] = next();
    all.source[id] = next();
    all.line[id] = next();
    const runtime = names[next()];
    if (runtime) all.runtimeOfName[all.name[id]] = runtime;
    all.listing[id] = next();
    const flags = next();
    all.isInlined[id] = flags & 1;
    if (flags & 2) all.offset[id] = next();
  }
  return all;
})();

// Row r is cells[start[r]] up to cells[start[r + 1]]: the names of its keys, then of its frames from
// the root, whose IDs are in `ids`. Its first `shared[r]` frames have the names of the row before it,
// which spares the sums most of their work. Its slices run from firstSlice[r]. The rows of a base come last.
function unpackRows(event) {
  const sum = field => event.sides.reduce((all, side) => all + side[field], 0);
  const count = sum('count'), keys = event.keys.length;
  const [start, shared, firstSlice, thread] = [0, 0, 0, 0].map(() => new Uint32Array(count + 1));
  const cells = new Uint32Array(sum('cells')), ids = new Uint32Array(cells.length);
  const samples = new Float64Array(count), total = new Float64Array(count);
  const slices = {index: new Uint32Array(sum('slices')), bucket: new Uint32Array(sum('slices')),
                  samples: new Float64Array(sum('slices')), total: new Float64Array(sum('slices')),
                  from: new Float64Array(sum('slices')), to: new Float64Array(sum('slices'))};
  let row = 0, end = 0, slice = 0;
  for (const side of event.sides) {
    const next = packedReader(side.rows);
    for (let left = side.count; left > 0; left--) {
      samples[row] = next();
      total[row] = next() / side.units;
      thread[row] = next();
      for (let i = 0; i < keys; i++) cells[end++] = next();
      const first = end, before = start[row - 1] + keys;
      let same = next();
      for (let from = before; end < first + same; end++) {
        cells[end] = frames.name[ids[end] = ids[from++]];
      }
      for (let fresh = next(); fresh > 0; fresh--, end++) cells[end] = frames.name[ids[end] = next()];
      while (first + same < end && before + same < start[row] && cells[first + same] === cells[before + same]) same++;
      shared[row] = same;
      const header = data.time ? next() : 0;
      for (let index = 0, i = header >> 1; i > 0; i--, slice++) {
        slices.index[slice] = Math.min(index += next(), sliceCount - 1);
        slices.samples[slice] = next();
        slices.total[slice] = header & 1 ? next() : Math.round(total[row] * slices.samples[slice] / samples[row]);
        const back = event.hasSpans ? next() / 1000 : 0;
        slices.from[slice] = slices.index[slice] - back;
        slices.to[slice] = slices.index[slice] + (back > 0 ? next() / 1000 : 1);
        if (event.hist) slices.bucket[slice] = next();
      }
      start[++row] = end;
      firstSlice[row] = slice;
    }
  }
  const column = event.keys.indexOf('state');
  const state = column < 0 ? null : Uint8Array.from(samples, (_, r) => Math.max(0, STATES.indexOf(names[cells[start[r] + column]])));
  return {count, start, shared, cells, ids, samples, total, thread, state, firstSlice, slices, firstOfBase: event.sides[NEW].count};
}

// How much of an entry's total lies between two borders of slices. A long wait covers many.
function totalWithin({from, to, total}, entry, first, end) {
  return total[entry] * Math.max(0, Math.min(to[entry], end) - Math.max(from[entry], first)) / (to[entry] - from[entry]);
}

// The samples and totals of all rows there. A wait that goes on past the end is one sample.
function weighRange({count, firstSlice, slices}, first, end) {
  const samples = new Float64Array(count), total = new Float64Array(count);
  for (let row = 0; row < count; row++) {
    for (let entry = firstSlice[row]; entry < firstSlice[row + 1]; entry++) {
      if (slices.index[entry] < first || slices.from[entry] >= end) continue;
      samples[row] += slices.index[entry] < end ? slices.samples[entry] : 1;
      total[row] += totalWithin(slices, entry, first, end);
    }
  }
  return {samples, total};
}

// What some rows weigh, on each side of a comparison.
class Weight {
  constructor(total = 0, baseTotal = 0, samples = 0, baseSamples = 0) {
    this.total = [total, baseTotal];
    this.samples = [samples, baseSamples];
    this.byState = null;
  }

  add(rows, row) {
    const side = row < rows.firstOfBase ? NEW : BASE;
    this.total[side] += rows.total[row];
    this.samples[side] += rows.samples[row];
    if (rows.state && side === NEW) (this.byState ??= STATES.map(() => 0))[rows.state[row]] += rows.total[row];
  }
}

// The rows of an event that have the chosen value in each filtered key, and the chosen thread. With a
// range of slices, they weigh only what falls into it.
class RowSelection {
  constructor(event, {keys = [], thread = null, range = null} = {}) {
    const all = event.unpacked ??= unpackRows(event), {count, start, cells} = all;
    const wanted = keys.map((value, key) => ({value, key})).filter(f => f.value !== null);
    const hasKeys = row => wanted.every(f => names[cells[start[row] + f.key]] === f.value);
    Object.assign(this, {event, range, isComparison: event.sides.length > 1, whole: new Weight(), members: []});
    this.isNarrowed = wanted.length > 0 || thread !== null || range !== null;
    this.rows = {...all, ...range && weighRange(all, range[0], range[1])};
    this.shared = new Uint32Array(count);  // With the member before.
    for (let row = 0, least = 0; row < count; row++) {
      least = Math.min(least, all.shared[row]);
      if (wanted.length > 0 && !hasKeys(row)) continue;
      if (thread !== null && all.thread[row] !== thread) continue;
      if (this.rows.samples[row] === 0 && range) continue;
      this.members.push(row);
      this.shared[row] = least;
      least = MOST_FRAMES;
      this.whole.add(this.rows, row);
    }
  }

  holds(slice) {
    return slice >= this.range[0] && slice < this.range[1];
  }

  share(weight, side = NEW) {
    return weight.total[side] / this.whole.total[side] || 0;
  }

  // Follows user/profile/noise.cpp for the samples at hand. What repeated runs say of a function, or
  // of the whole, comes with the data.
  change(weight, name, isSelf) {
    const [after, before] = weight.total, {event} = this;
    const spread = (event.noiseOf ??= new Map(event.functionNoise)).get(name)?.[isSelf ? 0 : 1] ?? event.noise;
    const all = (event.everything ??= new RowSelection(event)).whole.total;
    const tail = -2 * Math.log(0.01 * Math.max((before + after) / (all[NEW] + all[BASE]) || 0, 1e-6));
    const varianceOf = side => (isFunction(name) ? event.sides[side].stackNoise : 1) * weight.total[side] ** 2 / weight.samples[side] || 0;
    const variance = varianceOf(NEW) + varianceOf(BASE);
    const sampling = Number.isFinite(variance) ? Math.sqrt((tail - Math.log(tail * Math.PI / 2)) * variance) : 0;
    return {before, after, difference: after - before, isSignificant: Math.abs(after - before) > Math.max(sampling, spread * before)};
  }

  // Groups of {id, rows, weight}, by what `identify(row)` gives.
  group(members, identify) {
    const groups = new Map();
    let group = null;
    for (const row of members) {
      const id = identify(row);
      if (group === null || group.id !== id) group = groups.get(id);
      if (!group) groups.set(id, group = {id, rows: [], weight: new Weight()});
      group.rows.push(row);
      group.weight.add(this.rows, row);
    }
    return [...groups.values()];
  }

  groupByKeys() {
    const {start, cells} = this.rows, keys = this.event.keys.length;
    const groups = this.group(this.members, row => {
      let id = cells[start[row]];
      for (let key = 1; key < keys; key++) id += ` ${cells[start[row] + key]}`;
      return id;
    });
    for (const group of groups) group.value = key => names[cells[start[group.rows[0]] + key]];
    return groups;
  }

  functions() {
    const firstOfBase = this.members.findIndex(row => row >= this.rows.firstOfBase), end = this.members.length;
    const [now, base] = (firstOfBase < 0 ? [[0, end], [end, end]] : [[0, firstOfBase], [firstOfBase, end]])
        .map(([from, to]) => this.sumFunctions(from, to));
    const weightOf = (name, at) => new Weight(now[6 * name + at], base[6 * name + at], now[6 * name + at + 1], base[6 * name + at + 1]);
    return data.modules.map((_, name) => ({name, weight: weightOf(name, 0), self: weightOf(name, 2)}))
        .filter(({weight}) => weight.samples.some(Boolean) || weight.total.some(Boolean));
  }

  // For each function, three pairs of a total and samples in a run of members: with it anywhere on the
  // stack; with it innermost; and the running sums when it last entered the stack. It gets what those
  // gain until it leaves, and so counts once in a row, however often it recurs.
  sumFunctions(from, to) {
    const {members, shared, rows: {start, cells, total, samples}} = this, keys = this.event.keys.length;
    const sums = new Float64Array(6 * data.modules.length), depths = new Int32Array(data.modules.length);
    let allTotal = 0, allSamples = 0, first = 0, depth = 0;
    for (let i = from; i <= to; i++) {
      const row = i < to ? members[i] : 0, kept = i < to ? shared[row] : 0;
      while (depth > kept) {
        const name = cells[first + --depth];
        if (--depths[name] > 0) continue;
        sums[6 * name] += allTotal - sums[6 * name + 4];
        sums[6 * name + 1] += allSamples - sums[6 * name + 5];
      }
      if (i === to) break;
      first = start[row] + keys;
      for (const size = start[row + 1] - first; depth < size; depth++) {
        const name = cells[first + depth];
        if (depths[name]++ > 0) continue;
        sums[6 * name + 4] = allTotal;
        sums[6 * name + 5] = allSamples;
      }
      allTotal += total[row];
      allSamples += samples[row];
      if (depth === 0) continue;
      sums[6 * cells[first + depth - 1] + 2] += total[row];
      sums[6 * cells[first + depth - 1] + 3] += samples[row];
    }
    return sums;
  }

  // Who calls a function, and what it calls, apart from itself.
  neighbours(name) {
    const {start, cells} = this.rows, keys = this.event.keys.length;
    const found = {weight: new Weight(), self: new Weight(), callers: new Map(), callees: new Map()};
    const add = (list, other, row) => {
      if (!list.has(other)) list.set(other, {name: other, weight: new Weight()});
      const entry = list.get(other);
      if (entry.lastRow !== row) entry.weight.add(this.rows, entry.lastRow = row);
    };
    for (const row of this.members) {
      const first = start[row] + keys, leaf = start[row + 1] - 1;
      let isThere = false;
      for (let cell = first; cell <= leaf; cell++) {
        if (cells[cell] !== name) continue;
        isThere = true;
        if (cell > first && cells[cell - 1] !== name) add(found.callers, cells[cell - 1], row);
        if (cell < leaf && cells[cell + 1] !== name) add(found.callees, cells[cell + 1], row);
        if (cell === leaf) found.self.add(this.rows, row);
      }
      if (isThere) found.weight.add(this.rows, row);
    }
    return found;
  }

  // Follows user/profile/code_listing.cpp. Of several functions of one name it takes the heaviest.
  code(name) {
    const {start, cells, ids, total, firstOfBase} = this.rows, keys = this.event.keys.length, byFile = new Map();
    for (const row of this.members) {
      const first = start[row] + keys, leaf = start[row + 1] - 1;
      let cell = leaf, isSelf = true;
      for (; cell >= first && cells[cell] !== name; cell--) isSelf &&= frames.isInlined[ids[cell]] === 1;
      if (cell < first || row >= firstOfBase) continue;
      const id = ids[cell], listing = data.listings[frames.listing[id] - 1], own = names[frames.source[id]];
      if (!byFile.has(listing ?? own)) {
        byFile.set(listing ?? own, {listing, source: listing?.source ?? own, total: 0, lines: new Map(), instructions: new Map()});
      }
      const code = byFile.get(listing ?? own), offset = isSelf ? frames.offset[ids[leaf]] : -1;
      let line = own === code.source ? frames.line[id] : 0;
      if (listing && !own) line = (listing.lineAt ??= new Map(listing.instructions)).get(offset) ?? 0;
      if (offset >= 0) code.instructions.set(offset, (code.instructions.get(offset) ?? 0) + total[row]);
      const [self, all] = code.lines.get(line) ?? [0, 0];
      code.lines.set(line, [self + (isSelf ? total[row] : 0), all + total[row]]);
      code.total += total[row];
    }
    return [...byFile.values()].sort((a, b) => b.total - a.total)[0];
  }

  // Within a range of time, the counts are exact and the sum is estimated from the buckets.
  histogram(members, side = NEW) {
    const buckets = new Map(), hists = this.event.sides[side].hists, {firstSlice, slices, firstOfBase} = this.rows;
    const add = ({id, min, max}, count) => joinBucket(buckets, id, {min: numberOf(min), max: numberOf(max), count});
    let sum = 0;
    for (const row of members) {
      const hist = hists[row - (side === BASE ? firstOfBase : 0)];
      if (!hist) continue;
      if (!this.range) {
        sum += numberOf(hist.sum);
        for (const bucket of hist.buckets) add(bucket, bucket.count);
        continue;
      }
      for (let slice = firstSlice[row]; slice < firstSlice[row + 1]; slice++) {
        const bucket = hist.buckets[slices.bucket[slice] - 1];
        if (!bucket || !this.holds(slices.index[slice])) continue;
        sum += Math.round(slices.samples[slice] * (numberOf(bucket.min) + numberOf(bucket.max)) / 2);
        add(bucket, slices.samples[slice]);
      }
    }
    return new Histogram([...buckets.values()].sort((a, b) => a.min - b.min), sum, this.event.isFloat);
  }
}

const numberOf = value => typeof value === 'string' ? Number(value.replace('inf', 'Infinity')) : value;

function joinBucket(buckets, id, bucket) {
  const known = buckets.get(id);
  buckets.set(id, !known ? bucket : {
    min: Math.min(known.min, bucket.min),
    max: Math.max(known.max, bucket.max),
    count: known.count + bucket.count,
  });
}

// Follows user/profile/histogram.cpp, for sums of rows that only a filter in the page can choose.
class Histogram {
  static PERCENTILES = {min: 0, p50: 50, p90: 90, p99: 99, max: 100};

  constructor(buckets, sum, isFloat) {
    Object.assign(this, {buckets, sum, isFloat});
    this.count = buckets.reduce((all, bucket) => all + bucket.count, 0);
  }

  percentile(percent) {
    let rank = Math.ceil(this.count * percent / 100);
    for (const {min, max, count} of this.buckets) {
      if (rank <= 1) return min;
      if (rank === count) return max;
      const middle = min / 2 + max / 2;
      if (rank < count) return this.isFloat ? middle : Math.sign(middle) * Math.round(Math.abs(middle));
      rank -= count;
    }
    return NaN;
  }

  // Neighbours are joined, by ever fewer bits of their logarithm, until few enough are left.
  bars(most) {
    let bars = this.buckets;
    for (let steps = 4; bars.length > most; steps /= 2) {
      const joined = new Map();
      for (const bucket of this.buckets) {
        const range = Math.floor(Math.log2(Math.abs(bucket.min)) * steps);
        joinBucket(joined, `${Math.sign(bucket.min)} ${range}`, bucket);
      }
      bars = [...joined.values()];
    }
    return bars;
  }
}
