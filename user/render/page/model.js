'use strict';

// The profile as typed arrays, and the sums that the views need. Nothing here touches the page
// but for reading its data, which user/output/html.cpp writes.

const data = JSON.parse(document.getElementById('data').textContent);
const names = data.names;  // Functions, then the values of keys.
const isFunction = name => name < data.modules.length;
const isKernel = name => isFunction(name) && names[name].endsWith('_[k]');
const NEW = 0, BASE = 1;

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

// Row r is cells[start[r]] up to cells[start[r + 1]]: its keys, then its frames from the root.
// The rows of a base follow the new ones.
function unpackRows(event) {
  const sum = field => event.sides.reduce((all, side) => all + side[field], 0);
  const count = sum('count'), keys = event.keys.length;
  const start = new Uint32Array(count + 1), cells = new Uint32Array(sum('cells'));
  const samples = new Float64Array(count), total = new Float64Array(count);
  let row = 0, end = 0;
  for (const side of event.sides) {
    const next = packedReader(side.rows);
    for (let left = side.count; left > 0; left--) {
      samples[row] = next();
      total[row] = next();
      for (let i = 0; i < keys; i++) cells[end++] = next();
      for (let shared = next(), from = start[row - 1] + keys; shared > 0; shared--) {
        cells[end++] = cells[from++];
      }
      for (let fresh = next(); fresh > 0; fresh--) cells[end++] = next();
      start[++row] = end;
    }
  }
  return {count, start, cells, samples, total, firstOfBase: event.sides[NEW].count};
}

// What some rows weigh, on each side of a comparison.
class Weight {
  constructor(total = 0, baseTotal = 0, samples = 0, baseSamples = 0) {
    this.total = [total, baseTotal];
    this.samples = [samples, baseSamples];
  }

  add(rows, row) {
    const side = row < rows.firstOfBase ? NEW : BASE;
    this.total[side] += rows.total[row];
    this.samples[side] += rows.samples[row];
  }
}

// The rows of an event that have the chosen value in each filtered key.
class RowSelection {
  constructor(event, filters) {
    this.event = event;
    this.rows = event.unpacked ??= unpackRows(event);
    this.isComparison = event.sides.length > 1;
    this.whole = new Weight();
    this.members = [];
    const {count, start, cells} = this.rows;
    const wanted = filters.map((value, key) => ({value, key})).filter(f => f.value !== null);
    for (let row = 0; row < count; row++) {
      if (wanted.length > 0 && !wanted.every(f => names[cells[start[row] + f.key]] === f.value)) continue;
      this.members.push(row);
      this.whole.add(this.rows, row);
    }
  }

  share(weight, side = NEW) {
    return weight.total[side] / this.whole.total[side] || 0;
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

  // A function counts once in a row, however often it recurs.
  functions() {
    const {start, cells, total, samples, firstOfBase} = this.rows, keys = this.event.keys.length;
    const count = data.modules.length, lastRow = new Int32Array(count).fill(-1);
    // For each function: the totals and the samples of both sides.
    const anywhere = new Float64Array(4 * count), innermost = new Float64Array(4 * count);
    for (const row of this.members) {
      const side = row < firstOfBase ? NEW : BASE, first = start[row] + keys, leaf = start[row + 1] - 1;
      for (let cell = leaf; cell >= first; cell--) {
        const name = cells[cell], at = 4 * name + side;
        if (lastRow[name] === row) continue;
        lastRow[name] = row;
        anywhere[at] += total[row];
        anywhere[at + 2] += samples[row];
        if (cell !== leaf) continue;
        innermost[at] += total[row];
        innermost[at + 2] += samples[row];
      }
    }
    const weightIn = (sums, name) => new Weight(...sums.subarray(4 * name, 4 * name + 4));
    return [...lastRow.keys()].filter(name => lastRow[name] >= 0)
        .map(name => ({name, self: weightIn(innermost, name), weight: weightIn(anywhere, name)}));
  }

  // The weight of the rows that hold a marked name.
  weigh(marked) {
    const {start, cells} = this.rows, weight = new Weight();
    for (const row of this.members) {
      let cell = start[row];
      while (cell < start[row + 1] && !marked[cells[cell]]) cell++;
      if (cell < start[row + 1]) weight.add(this.rows, row);
    }
    return weight;
  }

  histogram(members, side = NEW) {
    const buckets = new Map(), hists = this.event.sides[side].hists;
    let sum = 0;
    for (const row of members) {
      const hist = hists[row - (side === BASE ? this.rows.firstOfBase : 0)];
      if (!hist) continue;
      sum += numberOf(hist.sum);
      for (const {id, min, max, count} of hist.buckets) {
        joinBucket(buckets, id, {min: numberOf(min), max: numberOf(max), count});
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

// The call tree. A node finds its children when it is first drawn, so the cost follows what is
// visible and not the size of the profile.
class CallTree {
  static END = -1;

  constructor(selection, {inverted, withKeys}) {
    const {start, cells} = selection.rows, skipped = withKeys ? 0 : selection.event.keys.length;
    this.selection = selection;
    this.nameAt = (row, depth) => {
      const first = start[row] + skipped, last = start[row + 1] - 1;
      return first + depth > last ? CallTree.END : cells[inverted ? last - depth : first + depth];
    };
    this.root = {id: CallTree.END, rows: selection.members, weight: selection.whole, depth: 0};
  }

  children(node) {
    if (node.children) return node.children;
    const groups = this.selection.group(node.rows, row => this.nameAt(row, node.depth));
    node.self = groups.find(group => group.id === CallTree.END)?.weight ?? new Weight();
    node.children = groups.filter(group => group.id !== CallTree.END)
        .sort((a, b) => names[a.id] < names[b.id] ? -1 : 1);
    for (const child of node.children) {
      child.parent = node;
      child.depth = node.depth + 1;
    }
    node.rows = null;
    return node.children;
  }
}
