<!DOCTYPE qgis [
  <!ENTITY here "status IS NOT 'rejected' AND presence IS NOT 'missing'">
  <!ENTITY edge '<prop k="outline_color" v="#ffffff"/><prop k="outline_width" v="0.2"/>'>
]>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="0">
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Cantilever" filter="kind = 'cantilever' AND &here;" scalemaxdenom="800"/>
      <rule symbol="1" label="Gantry" filter="kind = 'gantry' AND &here;" scalemaxdenom="5000"/>
      <rule symbol="2" label="Signal" filter="kind = 'signal' AND &here;" scalemaxdenom="5000"/>
      <rule symbol="3" label="Switch" filter="kind = 'switch' AND &here;" scalemaxdenom="5000"/>
      <rule symbol="4" label="Electrical component" filter="kind = 'electrical_component' AND &here;" scalemaxdenom="800"/>
      <rule symbol="5" label="Kind unknown" filter="kind IS NULL AND &here;" scalemaxdenom="5000"/>
      <rule symbol="6" label="No longer found" filter="presence = 'missing' AND status IS NOT 'rejected'"/>
      <rule symbol="7" label="To review" filter="status = 'review'" scalemaxdenom="800"/>
      <rule symbol="8" label="Only in the register" filter="origin = 'register' AND &here;" scalemaxdenom="5000"/>
    </rules>
    <symbols>
      <symbol name="0" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="diamond"/><prop k="size" v="2.2"/><prop k="color" v="#777777"/>&edge;</layer></symbol>
      <symbol name="1" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="hexagon"/><prop k="size" v="3.4"/><prop k="color" v="#0077bb"/>&edge;</layer></symbol>
      <symbol name="2" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="pentagon"/><prop k="size" v="3.4"/><prop k="color" v="#117733"/>&edge;</layer></symbol>
      <symbol name="3" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="star"/><prop k="size" v="4.6"/><prop k="color" v="#332288"/>&edge;</layer></symbol>
      <symbol name="4" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="diamond"/><prop k="size" v="2.6"/><prop k="color" v="#999933"/>&edge;</layer></symbol>
      <symbol name="5" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="diamond"/><prop k="size" v="2.6"/><prop k="color" v="#ffffff"/><prop k="outline_color" v="#777777"/><prop k="outline_width" v="0.25"/></layer></symbol>
      <symbol name="6" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="cross2"/><prop k="size" v="3"/><prop k="color" v="#cc3311"/><prop k="outline_color" v="#cc3311"/><prop k="outline_width" v="0.6"/></layer></symbol>
      <symbol name="7" type="marker"><layer class="SimpleMarker" pass="0"><prop k="name" v="circle"/><prop k="size" v="5"/><prop k="color" v="238,51,119,40"/><prop k="outline_color" v="#ee3377"/><prop k="outline_width" v="0.35"/></layer></symbol>
      <symbol name="8" type="marker"><layer class="SimpleMarker" pass="0"><prop k="name" v="circle"/><prop k="size" v="4.4"/><prop k="color" v="255,255,255,160"/><prop k="outline_color" v="#555555"/><prop k="outline_style" v="dot"/><prop k="outline_width" v="0.3"/></layer></symbol>
    </symbols>
  </renderer-v2>
</qgis>
