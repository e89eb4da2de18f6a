package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"
)

// Format gives a figure of this metric three digits and a unit.
func (m Metric) Format(value float64) string {
	if m == Memory {
		return threeDigits(value/1e6) + " MB"
	}
	for _, unit := range []string{"ns", "µs", "ms"} {
		if value < 999.5 {
			return threeDigits(value) + " " + unit
		}
		value /= 1000
	}
	return threeDigits(value) + " s"
}

func threeDigits(value float64) string {
	switch {
	case value < 9.995:
		return fmt.Sprintf("%.2f", value)
	case value < 99.95:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.0f", value)
}

func formatRate(bytes int, nanoseconds float64) string {
	switch {
	case bytes > kib:
		return threeDigits(float64(bytes)/nanoseconds) + " GB/s "
	case nanoseconds > 1000:
		return threeDigits(1e6/nanoseconds) + " kop/s"
	}
	return threeDigits(1e3/nanoseconds) + " Mop/s"
}

// String gives the time and the work, or nothing for no limit.
func (l Limit) String() string {
	if l.Work == "" {
		return ""
	}
	return Pace.Format(l.Nanoseconds) + " " + l.Work
}

// WriteTable prints one contestant's results for people.
func WriteTable(w io.Writer, contestant string, results []Result) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "row\t%8s\t%11s\t%9s\tmachine's limit\n", "each", "rate", "allocs/op")
	for _, result := range results {
		sample, ok := result.Samples[contestant]
		if !ok {
			continue
		}
		row := result.Row
		var rate, allocations string
		if row.Metric == Pace {
			allocations = fmt.Sprintf("%.2f", sample.Allocations)
			rate = formatRate(row.Bytes, sample.Value)
		}
		fmt.Fprintf(table, "%s\t%8s\t%11s\t%9s\t%s\n", row.Name, row.Metric.Format(sample.Value), rate, allocations, result.Limit)
	}
	return table.Flush()
}

// WriteJSON prints one contestant's results for programs, as an array with an object for each row.
func WriteJSON(w io.Writer, contestant string, results []Result) error {
	type record struct {
		Row         string   `json:"row"`
		Ranks       int      `json:"ranks"`
		Bytes       int      `json:"bytes"`
		Value       float64  `json:"value"`
		Unit        string   `json:"unit"`
		Allocations *float64 `json:"allocs_per_op,omitempty"`
		Limit       float64  `json:"limit_ns,omitempty"`
		LimitWork   string   `json:"limit,omitempty"`
	}
	units := map[Metric]string{Pace: "ns/op", Lifetime: "ns", Memory: "bytes"}
	records := []record{}
	for _, result := range results {
		sample, ok := result.Samples[contestant]
		if !ok {
			continue
		}
		row := result.Row
		r := record{
			Row: row.Name, Ranks: row.Shape.Ranks, Bytes: row.Bytes, Value: sample.Value, Unit: units[row.Metric],
			Limit: result.Limit.Nanoseconds, LimitWork: result.Limit.Work,
		}
		if row.Metric == Pace {
			r.Allocations = &sample.Allocations
		}
		records = append(records, r)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(records)
}
