
// The call tree. A node finds its children when it is first drawn, so the cost follows what is
// visible and not the size of the profile.

// What any run of a list of rows weighs, by one subtraction.
class RunningSums {
  constructor(rows, list) {
    const {firstOfBase} = rows, sides = firstOfBase < rows.count ? [NEW, BASE] : [NEW];
    const running = (values, side, state = -1) => {
      const sums = new Float64Array(list.length + 1);
      for (let i = 0; i < list.length; i++) {
        const row = list[i], counts = (row < firstOfBase) === (side === NEW) && (state < 0 || rows.state[row] === state);
        sums[i + 1] = sums[i] + (counts ? values[row] : 0);
      }
      return sums;
    };
    this.total = sides.map(side => running(rows.total, side));
    this.samples = sides.map(side => running(rows.samples, side));
    this.byState = rows.state && STATES.map((_, state) => running(rows.total, NEW, state));
  }

  add(weight, from, to) {
    for (let side = 0; side < this.total.length; side++) {
      weight.total[side] += this.total[side][to] - this.total[side][from];
      weight.samples[side] += this.samples[side][to] - this.samples[side][from];
    }
    if (this.byState) weight.byState = this.byState.map((sums, state) => (weight.byState?.[state] ?? 0) + sums[to] - sums[from]);
  }
}

class CallTree {
  static END = -1;

  // With a function as `root`, it has that function's callees or, if inverted, its callers.
  // A node's `runs` are pairs of positions in `rows`, from and to.
  constructor(selection, {inverted, withKeys, root}) {
    const {start, cells} = selection.rows, keys = selection.event.keys.length, skipped = withKeys ? 0 : keys;
    const [rows, from, lengths, shared] = [0, 0, 0, 0].map(() => new Int32Array(selection.members.length));
    Object.assign(this, {selection, inverted, cells, rows, from, lengths, shared, step: inverted ? -1 : 1,
                         childOf: new Array(names.length).fill(null)});
    let count = 0;
    for (const row of selection.members) {
      const first = start[row] + skipped, last = start[row + 1] - 1;
      let cell = inverted && root === null ? last : first;
      while (root !== null && cell <= last && cells[cell] !== root) cell++;
      if (root !== null && cell > last) continue;
      if (!inverted && root === null && count > 0) {
        let same = 0;
        while (skipped + same < keys && cells[first + same] === cells[from[count - 1] + same]) same++;
        shared[count] = skipped + same < keys ? same : same + selection.shared[row];
      }
      rows[count] = row;
      from[count] = cell;
      lengths[count++] = inverted ? cell - first + 1 : last - cell + 1;
    }
    // The next position that shares less with the one before it, so that runs are found in leaps.
    const leap = this.leap = new Int32Array(count);
    for (let i = count - 1; i >= 0; i--) {
      let next = i + 1;
      while (next < count && shared[next] >= shared[i]) next = leap[next];
      leap[i] = next;
    }
    this.sums = new RunningSums(selection.rows, rows.subarray(0, count));
    this.root = {id: CallTree.END, runs: [0, count], weight: new Weight(), depth: 0};
    this.sums.add(this.root.weight, 0, count);
  }

  nameAt(position, depth) {
    return depth < this.lengths[position] ? this.cells[this.from[position] + this.step * depth] : CallTree.END;
  }

  children(node) {
    if (node.children) return node.children;
    const {childOf, shared, leap, sums} = this, {depth, runs} = node, children = [];
    node.self = new Weight();
    for (let i = 0; i < runs.length; i += 2) {
      for (let from = runs[i], to = from + 1, end = runs[i + 1]; from < end; from = to++) {
        while (to < end && shared[to] > depth) to = Math.min(leap[to], end);
        const id = this.nameAt(from, depth);
        if (id !== CallTree.END && childOf[id] === null) {
          children.push(childOf[id] = {id, runs: [], weight: new Weight(), parent: node, depth: depth + 1});
        }
        sums.add(id === CallTree.END ? node.self : childOf[id].weight, from, to);
        if (id !== CallTree.END) childOf[id].runs.push(from, to);
      }
    }
    for (const child of children) childOf[child.id] = null;
    return node.children = children.sort((a, b) => names[a.id] < names[b.id] ? -1 : 1);
  }

  // As far as the path exists.
  find(path) {
    let node = this.root;
    for (const name of path) {
      const child = this.children(node).find(each => names[each.id] === name);
      if (!child) break;
      node = child;
    }
    return node;
  }

  static pathOf(node) {
    const path = [];
    for (; node.parent; node = node.parent) path.push(names[node.id]);
    return path.reverse();
  }

  // The rows of a node that hold a marked name: their weight, and the outermost such frames, which
  // are told apart by a hash of the way to them.
  matches(node, marked) {
    const {rows} = this.selection, weight = new Weight(), places = new Map();
    for (let i = 0; i < node.runs.length; i += 2) {
      for (let position = node.runs[i]; position < node.runs[i + 1]; position++) {
        let hash = 0, depth = Math.max(0, node.depth - 1), id;
        while ((id = this.nameAt(position, depth++)) !== CallTree.END) {
          hash = Math.imul(hash ^ id, 0x9e3779b1) + 1 >> 1;
          if (marked[id]) break;
        }
        if (id === CallTree.END) continue;
        weight.add(rows, this.rows[position]);
        if (!places.has(hash)) places.set(hash, {position, depth, total: 0});
        places.get(hash).total += rows.total[this.rows[position]];
      }
    }
    const pathOf = ({position, depth}) => Array.from({length: depth}, (_, i) => names[this.nameAt(position, i)]);
    return {weight, places: [...places.values()].sort((a, b) => b.total - a.total), nodeOf: place => this.find(pathOf(place))};
  }
}
