using Times = std::vector<std::pair<double, double>>;
struct Trial { double span, busy, busiest, overlap, run_time; };

double covered(Times times) {
    std::sort(times.begin(), times.end());
    double total = 0, reached = -1e300;
    for (auto [start, end] : times)
        if (end > reached) total += end - std::max(start, reached), reached = end;
    return total;
}

// The operations before `from` belong to graphs, and those from `first` on count.
Trial trial(void (*work)(), int from, int first) {
    std::vector<Stamp> read(ops.size());
    CHECK(cudaMemset(stamps, 0, ops.size() * sizeof(Stamp)));
    warm_up();
    issued = from;
    work();
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
    // An event between two kernels puts the events on the kernels' clock.
    int n = issued;
    hold<<<1, 1, 0, s[SERIAL]>>>(stamps + n, 30000);
    CHECK(cudaEventRecord(ops[n].edge[0], s[SERIAL]));
    hold<<<1, 1, 0, s[SERIAL]>>>(stamps + n + 1, 0);
    CHECK(cudaMemcpy(read.data(), stamps, ops.size() * sizeof(Stamp), cudaMemcpyDeviceToHost));
    Ns anchor = read[n].end + (~read[n + 1].not_start - read[n].end) / 2;
    std::vector<std::tuple<double, double, Op *>> by_end;
    for (int i = first; i < n; i++) {
        double us[2] = {(long long)(~read[i].not_start - anchor) / 1e3, (long long)(read[i].end - anchor) / 1e3};
        for (int side = 0; side < 2 && ops[i].kind != KERNEL; side++) {
            float ms;
            CHECK(cudaEventElapsedTime(&ms, ops[i].edge[side], ops[n].edge[0]));
            us[side] = -1e3 * ms;
        }
        by_end.push_back({us[1], us[0], &ops[i]});
    }
    // An event says when a copy was ready. Copies in one direction take turns from there.
    std::sort(by_end.begin(), by_end.end());
    Times all, streams[SERIAL + 1];
    double engine_free[] = {-1e300, -1e300, -1e300};
    for (auto [end, start, op] : by_end) {
        if (op->kind == H2D || op->kind == D2H) start = std::max(start, std::exchange(engine_free[op->kind], end));
        all.push_back({start, end}), streams[op->stream].push_back({start, end});
    }
    Trial t = {0, covered(all)};
    double begin = std::min_element(all.begin(), all.end())->first, sum = 0;
    for (auto [start, end] : all) t.span = std::max(t.span, end - begin), t.run_time += end - start;
    for (auto &stream : streams) sum += covered(stream), t.busiest = std::max(t.busiest, covered(stream));
    t.overlap = sum > t.busiest ? (sum - t.busy) / (sum - t.busiest) : 0;
    return t;
}

double median(std::vector<Trial> trials, double Trial::*field) {
    std::sort(trials.begin(), trials.end(), [&](auto &a, auto &b) { return a.*field < b.*field; });
    return trials[trials.size() / 2].*field;
}

int main() {
    set_environment();
    ops.resize(SLOTS);
    CHECK(cudaMalloc(&stamps, SLOTS * sizeof(Stamp)));
    for (Op &op : ops) for (cudaEvent_t &event : op.edge) CHECK(cudaEventCreate(&event));
    prepare();
    int captured = issued;
    std::vector<Trial> here, alone;
    for (int round = -3; round < 21; round++) {  // three rounds warm up
        Trial control = trial(serial, captured, captured), own = trial(issue, captured, 0);
        if (round >= 0) alone.push_back(control), here.push_back(own);
    }
    double span = median(here, &Trial::span), overlap = median(here, &Trial::overlap);
    double speedup = median(alone, &Trial::span) / span;
    double slowdown = median(here, &Trial::run_time) / median(alone, &Trial::run_time);
    bool little_waiting = median(here, &Trial::busy) <= 1.25 * median(here, &Trial::busiest);
    const char *verdict = overlap <= 0.10                      ? "serialized"
                          : slowdown >= 1.25 && speedup < 1.25 ? "contended"
                          : overlap >= 0.80 && little_waiting  ? "concurrent"
                                                               : "partial";
    printf("verdict=%s span_us=%.1f overlap=%.3f speedup=%.2f\n", verdict, span, overlap, speedup);
}
