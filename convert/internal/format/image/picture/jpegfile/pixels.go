package jpegfile

import (
	"image"
	"image/color"
	"math"
	"sync"
)

// transform holds the tables of the inverse DCT (A.3.3), in integers, so that all machines give the same pixels.
type transform struct {
	places  [blockSize]image.Point // of each coefficient in zigzag order
	cosines [8][8]int64            // by frequency and place
}

const cosineBits = 14

var inverseDCT = sync.OnceValue(func() (t *transform) {
	t = &transform{}
	places := t.places[:0]
	for diagonal := range 15 {
		for i := max(diagonal-7, 0); i <= min(diagonal, 7); i++ {
			if places = append(places, image.Pt(i, diagonal-i)); diagonal%2 == 1 {
				places[len(places)-1] = image.Pt(diagonal-i, i)
			}
		}
	}
	for u := range 8 {
		for x := range 8 {
			weight := math.Cos(float64((2*x+1)*u)*math.Pi/16) / 2
			if u == 0 {
				weight /= math.Sqrt2
			}
			t.cosines[u][x] = int64(math.Round(weight * (1 << cosineBits)))
		}
	}
	return t
})

// apply writes a block's samples to the top left of to, whose rows are stride apart.
func (t *transform) apply(block *[blockSize]int16, quantization *[blockSize]int64, to []byte, stride int) {
	var rows [8][8]int64
	used := 1
	for k, coefficient := range block {
		if coefficient == 0 {
			continue
		}
		at, value := t.places[k], int64(coefficient)*quantization[k]
		for x, cosine := range &t.cosines[at.X] {
			rows[at.Y][x] += value * cosine
		}
		used = max(used, at.Y+1)
	}
	for y := range 8 {
		for x := range 8 {
			sum := int64(1 << (2*cosineBits - 1))
			for v := range used {
				sum += rows[v][x] * t.cosines[v][y]
			}
			to[y*stride+x] = byte(min(max(sum>>(2*cosineBits)+128, 0), 255))
		}
	}
}

// draw writes the component to one channel of an image, in which a sample covers step pixels.
// Like libjpeg, it interpolates for steps up to 2 unless the image is very narrow, and else repeats the samples.
func (c *component) draw(to *image.RGBA, channel int, step image.Point) {
	stride, samples, t := 8*c.stride, make([]byte, blockSize*len(c.blocks)), inverseDCT()
	for i := range c.blocks {
		t.apply(&c.blocks[i], c.quantization, samples[i/c.stride*8*stride+i%c.stride*8:], stride)
	}
	blends := step.Y <= 2 && (step.X == 1 || (step.X == 2 && c.size.X > 2))
	nearest := func(i, step, n int) (near, far int) {
		if near = i / step; step == 1 || !blends {
			return near, near
		}
		return near, min(max(near-1+2*(i&1), 0), n-1)
	}
	for y := range to.Rect.Dy() {
		nearY, farY := nearest(y, step.Y, c.size.Y)
		nearRow, farRow, pixels := samples[nearY*stride:], samples[farY*stride:], to.Pix[y*to.Stride+channel:]
		for x := range to.Rect.Dx() {
			near, far := nearest(x, step.X, c.size.X)
			pixels[4*x] = byte((9*int(nearRow[near]) + 3*int(nearRow[far]) + 3*int(farRow[near]) + int(farRow[far]) + 8 - x&1) >> 4)
		}
	}
}

func (f *file) pixels(space Space) *image.RGBA {
	to := image.NewRGBA(image.Rectangle{Max: f.size})
	for i, c := range f.components {
		c.draw(to, i, image.Pt(f.mcu.X/c.sampling.X, f.mcu.Y/c.sampling.Y))
	}
	for p := to.Pix; len(p) > 0; p = p[4:] {
		if len(f.components) == 1 {
			p[1], p[2] = p[0], p[0]
		} else if space == YCbCr {
			p[0], p[1], p[2] = color.YCbCrToRGB(p[0], p[1], p[2])
		}
		if len(f.components) == 4 {
			for i, level := range p[:3] {
				if space == YCbCr { // that gave the inks themselves
					level = 0xff - level
				}
				p[i] = byte((int(level)*int(p[3]) + 0x7f) / 0xff)
			}
		}
		p[3] = 0xff
	}
	return to
}
