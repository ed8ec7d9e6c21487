
// The call tree. A node finds its children when it is first drawn, so the cost follows what is
// visible and not the size of the profile.

class CallTree {
  static END = -1;

  // With a function as `root`, it has that function's callees or, if inverted, its callers.
  constructor(selection, {inverted, withKeys, root}) {
    const {start, cells, count} = selection.rows, keys = selection.event.keys.length;
    const from = new Int32Array(count), lengths = new Int32Array(count), step = inverted ? -1 : 1;
    Object.assign(this, {selection, inverted, cells, from, lengths, step, childOf: new Array(names.length).fill(null)});
    this.root = {id: CallTree.END, rows: [], weight: new Weight(), depth: 0};
    for (const row of selection.members) {
      const first = start[row] + (withKeys ? 0 : keys), last = start[row + 1] - 1;
      let cell = inverted && root === null ? last : first;
      while (root !== null && cell <= last && cells[cell] !== root) cell++;
      if (root !== null && cell > last) continue;
      from[row] = cell;
      lengths[row] = inverted ? cell - first + 1 : last - cell + 1;
      this.root.rows.push(row);
      this.root.weight.add(selection.rows, row);
    }
  }

  nameAt(row, depth) {
    return depth < this.lengths[row] ? this.cells[this.from[row] + this.step * depth] : CallTree.END;
  }

  children(node) {
    if (node.children) return node.children;
    const {childOf} = this, {rows} = this.selection, {depth} = node, children = [];
    node.self = new Weight();
    for (const row of node.rows) {
      const id = this.nameAt(row, depth);
      if (id === CallTree.END) {
        node.self.add(rows, row);
        continue;
      }
      if (childOf[id] === null) children.push(childOf[id] = {id, rows: [], weight: new Weight(), parent: node, depth: depth + 1});
      childOf[id].rows.push(row);
      childOf[id].weight.add(rows, row);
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
    for (const row of node.rows) {
      let hash = 0, depth = Math.max(0, node.depth - 1), id;
      while ((id = this.nameAt(row, depth++)) !== CallTree.END) {
        hash = Math.imul(hash ^ id, 0x9e3779b1) + 1 >> 1;
        if (marked[id]) break;
      }
      if (id === CallTree.END) continue;
      weight.add(rows, row);
      if (!places.has(hash)) places.set(hash, {row, depth, total: 0});
      places.get(hash).total += rows.total[row];
    }
    const pathOf = ({row, depth}) => Array.from({length: depth}, (_, i) => names[this.nameAt(row, i)]);
    return {weight, places: [...places.values()].sort((a, b) => b.total - a.total), nodeOf: place => this.find(pathOf(place))};
  }
}
